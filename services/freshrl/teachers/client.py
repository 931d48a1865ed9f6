"""Runs a simulated teacher as a labeling API client: it leases tasks and answers their questions."""

import math
import random
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from freshrl.contracts.errors import FreshError, InvalidDataError
from freshrl.contracts.experience import PrivilegedState, StepSnapshot
from freshrl.contracts.labeler_api import Answer, LabelerProgress, Task
from freshrl.contracts.messages import ClipDetails, Question
from freshrl.contracts.serialization import split_blobs
from freshrl.contracts.teacher import LabelerModelName
from freshrl.teachers.api_client import LabelingApiClient, LabelingClosedError
from freshrl.teachers.labeler_models import LABELER_MODELS
from freshrl.teachers.registry import find_teacher
from freshrl.teachers.simulated_labeler import ClipView, SimulatedLabeler
from freshrl.teachers.takeover_client import MIN_ROUND_SECONDS, TakeoverClient
from freshrl.teachers.time_budget import TimeBudget

EMPTY_QUEUE_POLL_SECONDS = 0.2
MAX_COMPARISONS_WITHOUT_UTILITY = 10
"""A teacher that has no utility for any of its first comparisons fails after this many."""


class TeacherClient(LabelingApiClient):
    def __init__(
        self,
        teacher_name: str,
        link: str,
        stop_event: threading.Event,
        *,
        max_labels: int | None,
        answers_per_minute: float | None,
        labeler_model: LabelerModelName = "exact",
        person_minutes: float | None = None,
        spread_minutes: float | None = None,
    ) -> None:
        """`max_labels` and `person_minutes` limit the labeler's totals, across restarts and feedback types.

        Without either, the teacher's default label budget applies. `TimeBudget` explains `spread_minutes`.
        """
        super().__init__(link, stop_event)
        self._teacher_name, self._name, self.progress = teacher_name, self.session.name, self.session.tally
        teacher = find_teacher(teacher_name, self.session.game.name, self.session.feedback)
        self._labeler = SimulatedLabeler(teacher, LABELER_MODELS[labeler_model], self.session.game)
        default_label_budget = math.inf if person_minutes else teacher.default_label_budget
        self._label_budget = default_label_budget if max_labels is None else max_labels
        self._time_budget = TimeBudget(person_minutes, self.progress.person_seconds, spread_minutes)
        self._answer_interval_seconds = 60 / answers_per_minute if answers_per_minute else 0
        self._is_session_closed = self._has_utility = False
        self._comparison_count, self._initial_seconds = 0, self.progress.person_seconds
        self._takeover = TakeoverClient(self, self._labeler) if "takeover" in self.session.feedback else None

    @property
    def is_done(self) -> bool:
        return (
            self.stop_event.is_set()
            or self._is_session_closed
            or self.progress.labels >= self._label_budget
            or self._time_budget.is_exhausted(self.progress.person_seconds)
        )

    def run(self) -> None:
        while not self.is_done:
            if self._time_budget.is_ahead_of_schedule(self.progress.person_seconds) or not self.step():
                self.stop_event.wait(max(EMPTY_QUEUE_POLL_SECONDS, self._answer_interval_seconds))

    def step(self) -> bool:
        """Answer one task, or play one round if live play is behind its share of the time. Returns False if idle."""
        share_seconds = (self.progress.person_seconds - self._initial_seconds) / len(set(self.session.feedback))
        if self._takeover and self._takeover.played_seconds <= share_seconds + MIN_ROUND_SECONDS / 2:
            return self._play_round(self._takeover)
        if (body := self.send_with_retries("POST", "tasks")) == b"null":
            self.refresh_session()
            self._is_session_closed = self.session.state != "open"
            return False
        self._answer_task(Task.model_validate_json(body))
        return True

    def _play_round(self, takeover: TakeoverClient) -> bool:
        if not takeover.is_ready():
            return False
        self.progress, end_reason = takeover.play_round(self._time_budget.limit_seconds, self._label_budget)
        self._time_budget.record_answer(takeover.max_request_seconds)
        self._is_session_closed = end_reason in ("paused", "banned", "done")
        return True

    def _answer_task(self, task: Task) -> None:
        try:
            clip = self._fetch_clip(task)
            for question in self._list_questions(task, clip):
                self.stop_event.wait(self._answer_interval_seconds)
                if self.is_done:
                    return
                self._submit_answer(task.clip, clip, question)
        except InvalidDataError, LabelingClosedError:  # the teacher has no input or no permission, so it skips the clip
            pass
        self.send_with_retries("POST", f"clips/{task.clip}/finish")

    def _list_questions(self, task: Task, clip: ClipView) -> Iterator[Question]:
        """Beside a state, the page offers to judge and correct a continuous action. So does a teacher that can."""
        can_add_questions = self.session.game.bounds and self.session.quota is None  # a quota limits unasked answers
        for question in task.questions:
            yield question
            action_question = Question(step=question.step, kind="action")
            is_new = can_add_questions and question.kind == "state" and action_question not in task.questions
            if is_new and self._labeler.teacher.judge(clip.load_snapshot(question.step)).best_action is not None:
                yield action_question

    def _submit_answer(self, clip_id: str, clip: ClipView, question: Question) -> None:
        path = f"clips/{clip_id}/steps/{question.step}/{question.kind}"
        rng, previous_seconds = random.Random(f"{self._name} {path}"), self.progress.person_seconds
        if question.kind == "comparison":
            answer = self._compare_segments(clip, rng)
        else:
            answer = self._labeler.answer_step(clip, question, rng, self.progress.labels)
        response_body = self.send_with_retries("PUT", path, answer.model_dump(exclude_none=True))
        self.progress = LabelerProgress.model_validate_json(response_body)
        self._time_budget.record_answer(self.progress.person_seconds - previous_seconds)

    def _compare_segments(self, clip: ClipView, rng: random.Random) -> Answer:
        utility_gap = self._labeler.compute_utility_gap(clip)
        self._comparison_count += 1
        self._has_utility |= utility_gap is not None
        if not self._has_utility and self._comparison_count >= MAX_COMPARISONS_WITHOUT_UTILITY:
            raise FreshError(
                f"the teacher {self._teacher_name!r} returned utility=None in all of {self._comparison_count} "
                "comparisons: expected Opinion(utility=NUMBER), or a run without comparison in --feedback"
            )
        return self._labeler.answer_comparison(utility_gap, rng, self.progress.labels)

    def _fetch_clip(self, task: Task) -> ClipView:
        state = PrivilegedState.from_bytes(self.send_with_retries("GET", f"clips/{task.clip}/sidecar"))
        blobs = dict(zip(state.header.steps, split_blobs(state.snapshots, state.snapshot_ends), strict=True))

        @cache
        def parse_snapshot(step: int) -> StepSnapshot:
            return StepSnapshot.from_bytes(blobs[step])

        def load_snapshot(step: int) -> StepSnapshot:
            """A step that was not rendered has the picture of the nearest one that was."""
            if (snapshot := parse_snapshot(step)).picture.size:
                return snapshot
            nearest_steps = sorted(blobs, key=lambda other_step: abs(other_step - step))
            pictures = (parse_snapshot(other_step).picture for other_step in nearest_steps)
            return replace(snapshot, picture=next((picture for picture in pictures if picture.size), snapshot.picture))

        if not self.session.game.bounds and all(question.kind != "comparison" for question in task.questions):
            return ClipView(state.header.steps, load_snapshot, task.actions)
        details = ClipDetails.model_validate_json(self.send_with_retries("GET", f"clips/{task.clip}/details"))
        return ClipView(state.header.steps, load_snapshot, details.continuous_actions or task.actions, details.segments)

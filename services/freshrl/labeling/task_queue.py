"""The queue of clips. A clip is leased to one labeler at a time, and may then be leased to another.

Statements that run for every clip are built once, because building one costs more than executing it.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import bindparam

from freshrl.contracts.labeler_api import Task
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.messages import ClipTask, Question
from freshrl.labeling.answers import read_answers
from freshrl.labeling.errors import NotFoundError
from freshrl.labeling.labeler_rows import LabelerRow, update_labeler
from freshrl.labeling.labeler_status import get_session_state, interrupt_gold_tasks, validate_not_banned
from freshrl.labeling.labeler_transactions import begin_transaction
from freshrl.labeling.quality import gold
from freshrl.labeling.quality.overlap import needs_another_labeler
from freshrl.labeling.tables import clips, labelers, viewings
from freshrl.labeling.tokens import AuthenticatedLabeler
from freshrl.storage.database import Database
from freshrl.storage.direct_execution import execute_directly, fetch_first

type _ClipRow = sa.Row[*tuple[Any, ...]]

_IS_OWN_VIEWING = viewings.c.labeler == bindparam("labeler_id")
_IS_REQUESTED_VIEWING = sa.and_(_IS_OWN_VIEWING, viewings.c.clip == bindparam("clip_id"))
_IS_AVAILABLE = sa.and_(
    clips.c.run == bindparam("run_name"),
    clips.c.finished == sa.false(),
    clips.c.leased_until < bindparam("now"),
    clips.c.has_sidecar | ~bindparam("for_teacher", type_=sa.Boolean),
)
_HAS_FINISHED_CLIP = sa.exists().where(_IS_OWN_VIEWING, viewings.c.clip == clips.c.id, viewings.c.finished)
_TASK_COLUMNS = clips.c["id", "actions", "questions", "details"]
_SELECT_UNFINISHED_CLIPS = (
    sa.select(*_TASK_COLUMNS)
    .join(viewings)
    .where(_IS_OWN_VIEWING, viewings.c.finished == sa.false())
    .where(viewings.c.checking | (clips.c.holder == viewings.c.labeler))
    .order_by(viewings.c.begun_at)
)
_LOCK_NEXT_CLIP = (
    sa.select(clips.c.number)
    .where(_IS_AVAILABLE, clips.c.holder.is_distinct_from(bindparam("labeler_id")))
    .where((clips.c.opinions == 0) | ~_HAS_FINISHED_CLIP)
    .order_by(clips.c.number)
    .limit(sa.literal_column("1"))  # with a bound limit, PostgreSQL plans the statement again on every execution
    .with_for_update(skip_locked=True, key_share=True)
    .correlate(None)
)
_LEASE_NEXT_CLIP = clips.update().where(clips.c.number == _LOCK_NEXT_CLIP.scalar_subquery()).returning(*_TASK_COLUMNS)
_IS_REQUESTED_CLIP = clips.c.id == bindparam("clip_id")
_SELECT_CLIP = sa.select(*_TASK_COLUMNS).where(_IS_REQUESTED_CLIP)
_LOCK_CLIP = (
    sa.select(*clips.c["holder", "opinions", "finished"]).where(_IS_REQUESTED_CLIP).with_for_update(key_share=True)
)
_UPDATE_CLIP = clips.update().where(_IS_REQUESTED_CLIP)
_UPDATE_LEASED_CLIP = _UPDATE_CLIP.where(clips.c.holder == bindparam("labeler_id"))
_SELECT_VIEWING = sa.select(viewings.c.checking).where(_IS_REQUESTED_VIEWING)
_FINISH_VIEWING = (
    viewings.update()
    .where(_IS_REQUESTED_VIEWING, ~viewings.c.finished)
    .values(finished=True)
    .returning(viewings.c.checking)
)
_SELECT_MAX_NUMBER = sa.select(sa.func.max(clips.c.number)).where(clips.c.run == bindparam("run_name"))
_SELECT_QUEUE_DEPTH = sa.select(
    sa.select(sa.func.sum(clips.c.question_count)).where(_IS_AVAILABLE, clips.c.opinions == 0).scalar_subquery(),
    # Each value of `finished` takes a single index lookup.
    *(_SELECT_MAX_NUMBER.where(clips.c.finished == is_finished).scalar_subquery() for is_finished in (False, True)),
)
_SELECT_VIEWER_STATUS = sa.select(labelers.c.standing).join(viewings).where(_IS_REQUESTED_VIEWING)


class QueueDepth(NamedTuple):
    question_count: int
    """Questions on clips that are not leased, and that no labeler has finished."""
    last_clip_number: int
    """Increases with each enqueued clip."""


class TaskQueue:
    def __init__(self, database: Database, manifest: RunManifest, clock: Callable[[], float] = time.time) -> None:
        """`clock` returns Unix time, because replicas compare the lease expiry times that they store."""
        self._database, self._run, self._settings, self._clock = database, manifest.run, manifest.settings, clock
        self._insert_viewing = database.insert(viewings).on_conflict_do_nothing()

    def enqueue_clips(self, tasks: Sequence[ClipTask]) -> None:
        rows = [task.model_dump() | {"run": self._run, "question_count": len(task.questions)} for task in tasks]
        if rows:
            with self._database.write() as connection:
                connection.execute(self._database.insert(clips).on_conflict_do_nothing(), rows)

    def get_queue_depth(self, *, for_teacher: bool) -> QueueDepth:
        """With `for_teacher=True`, count only the clips that have privileged state, which a teacher needs."""
        parameters = {"run_name": self._run, "now": self._clock(), "for_teacher": for_teacher}
        with self._database.read() as connection:
            question_count, *numbers = connection.execute(_SELECT_QUEUE_DEPTH, parameters).one()
        return QueueDepth(question_count or 0, max(number or 0 for number in numbers))

    def lease_task(self, caller: AuthenticatedLabeler, excluded_clip_id: str | None = None) -> Task | None:
        """The caller's unfinished task, or else a new one. `excluded_clip_id` lets a page prefetch a second task."""
        with begin_transaction(self._database, [caller.id]) as (connection, locked_labelers):
            labeler = locked_labelers[caller.id]
            if get_session_state(labeler) != "open":
                return None
            clip = (
                self._renew_unfinished_clip(connection, labeler, excluded_clip_id)
                or self._assign_gold_clip(connection, labeler)
                or self._lease_next_clip(connection, labeler)
            )
            if clip is None:
                return None
            answers = read_answers(connection, labeler.id, clip.id)
        questions = [Question(**question) for question in clip.questions]
        unanswered = [question for question in questions if f"{question.step}/{question.kind}" not in answers]
        return Task(clip=clip.id, actions=clip.actions, questions=unanswered, answers=answers, details=clip.details)

    def validate_clip_access(self, caller: AuthenticatedLabeler, clip_id: str) -> None:
        with self._database.read() as connection:
            viewer = fetch_first(connection, _SELECT_VIEWER_STATUS, {"labeler_id": caller.id, "clip_id": clip_id})
        if viewer is None:
            raise NotFoundError(f"you were not given a clip {clip_id}")
        validate_not_banned(viewer.standing)

    def finish_task(self, caller: AuthenticatedLabeler, clip_id: str) -> None:
        """End the caller's task. Unanswered questions are skipped."""
        ids = {"labeler_id": caller.id, "clip_id": clip_id}
        with begin_transaction(self._database, [caller.id]) as (connection, locked_labelers):
            labeler = locked_labelers[caller.id]
            if labeler.is_done:
                interrupt_gold_tasks(connection, labeler.id)
            if (viewing := fetch_first(connection, _FINISH_VIEWING, ids)) is None:  # already finished, or not leased
                if (viewing := fetch_first(connection, _SELECT_VIEWING, ids)) is None:
                    raise NotFoundError(f"you were not given a clip {clip_id}")
            elif not viewing.checking:
                self._release_clip(connection, labeler, clip_id)
            if viewing.checking:
                gold.grade_labeler(connection, labeler, self._settings.crowd)

    def _release_clip(self, connection: sa.Connection, labeler: LabelerRow, clip_id: str) -> None:
        """Count `labeler` among those who have finished the clip, and end the lease."""
        clip = fetch_first(connection, _LOCK_CLIP, {"clip_id": clip_id})
        finished_count = clip.opinions + 1
        parameters = {"clip_id": clip_id, "opinions": finished_count}
        if clip.holder in (labeler.id, None):  # otherwise the current lease holder decides on finishing
            is_finished = clip.finished or not needs_another_labeler(
                connection, labeler, clip_id, finished_count, self._settings.crowd, self._clock()
            )
            parameters |= {"finished": is_finished, "holder": None, "leased_until": 0}
        execute_directly(connection, _UPDATE_CLIP, parameters)

    def _renew_unfinished_clip(
        self, connection: sa.Connection, labeler: LabelerRow, excluded_clip_id: str | None
    ) -> _ClipRow | None:
        rows: Sequence[_ClipRow] = execute_directly(connection, _SELECT_UNFINISHED_CLIPS, {"labeler_id": labeler.id})
        for clip in rows:
            if clip.id != excluded_clip_id:
                parameters = {"labeler_id": labeler.id, "clip_id": clip.id, "leased_until": self._get_lease_expiry()}
                connection.execute(_UPDATE_LEASED_CLIP, parameters)
                return clip
        return None

    def _assign_gold_clip(self, connection: sa.Connection, labeler: LabelerRow) -> _ClipRow | None:
        """None if no gold task is due, or the labeler has seen all gold clips."""
        is_qualifying = labeler.status == "qualifying"
        if labeler.status == "owner" or (not is_qualifying and labeler.clips_before_gold_task > 0):
            return None
        if (clip_id := gold.find_unseen_gold_clip(connection, labeler)) is None:
            return None
        self._record_viewing(connection, labeler, clip_id, is_gold_task=True)
        interval = 0 if is_qualifying else gold.sample_gold_interval(self._settings.crowd)
        if interval != labeler.clips_before_gold_task:
            update_labeler(connection, labeler.id, clips_before_gold_task=interval)
        clip: _ClipRow = fetch_first(connection, _SELECT_CLIP, {"clip_id": clip_id})
        return clip

    def _lease_next_clip(self, connection: sa.Connection, labeler: LabelerRow) -> _ClipRow | None:
        is_teacher = labeler.role == "teacher"
        parameters = {"labeler_id": labeler.id, "run_name": self._run, "now": self._clock(), "for_teacher": is_teacher}
        lease = {"holder": labeler.id, "leased_until": self._get_lease_expiry()}
        clip: _ClipRow | None = fetch_first(connection, _LEASE_NEXT_CLIP, parameters | lease)
        if clip:
            self._record_viewing(connection, labeler, clip.id, is_gold_task=False)
            interval = labeler.clips_before_gold_task or gold.sample_gold_interval(self._settings.crowd) + 1
            update_labeler(connection, labeler.id, clips_before_gold_task=interval - 1)
        return clip

    def _record_viewing(
        self, connection: sa.Connection, labeler: LabelerRow, clip_id: str, *, is_gold_task: bool
    ) -> None:
        columns = {"clip": clip_id, "labeler": labeler.id, "checking": is_gold_task, "begun_at": self._clock()}
        execute_directly(connection, self._insert_viewing, columns)

    def _get_lease_expiry(self) -> float:
        return self._clock() + self._settings.labeling.lease_seconds

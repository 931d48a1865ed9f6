"""Turns a teacher's opinions into answers, with the errors of its noise model and of a labeler model."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from random import Random

from freshrl.contracts.errors import FreshError
from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.labeler_api import Answer, PublicEnvSpec
from freshrl.contracts.messages import Question
from freshrl.contracts.teacher import Opinion
from freshrl.teachers.base import Action, TeacherSpec, find_best_actions, is_action_good
from freshrl.teachers.labeler_models import LabelerModel


@dataclass(frozen=True)
class ClipView:
    """What a teacher can read of a clip."""

    snapshot_steps: Sequence[int]
    load_snapshot: Callable[[int], StepSnapshot]
    actions: Sequence[Action]
    segments: Sequence[Sequence[int]] = ()


@dataclass(frozen=True)
class SimulatedLabeler:
    teacher: TeacherSpec
    model: LabelerModel
    env: PublicEnvSpec

    def answer_step(self, clip: ClipView, question: Question, rng: Random, label_count: int = 0) -> Answer:
        """A continuous action that the teacher calls bad is also corrected."""
        step = question.step + self.model.sample_step_offset(rng)
        step = step if step in clip.snapshot_steps else question.step
        opinion = self.teacher.judge(clip.load_snapshot(step))
        is_good_action = is_action_good(opinion, clip.actions[step], self.env)  # also validates `opinion`
        if (is_good := opinion.good_state if question.kind == "state" else is_good_action) is None:
            return Answer(verdict="unsure")
        if self._add_noise(bool(is_good), rng, label_count):
            return Answer(verdict="good")
        if question.kind == "action" and self.env.bounds and not is_good:
            return Answer(verdict="bad", better_vector=self._find_correction(opinion, clip.actions[question.step]))
        return Answer(verdict="bad")

    def compute_utility_gap(self, clip: ClipView) -> float | None:
        """The first segment's summed utility minus the second's. None if no step of a segment has a utility."""
        first, second = (
            self._sum_utilities(clip.load_snapshot(step) for step in clip.snapshot_steps if start <= step < stop)
            for start, stop in clip.segments
        )
        return None if first is None or second is None else first - second

    def answer_comparison(self, utility_gap: float | None, rng: Random, label_count: int = 0) -> Answer:
        verdict = "unsure" if utility_gap is None else self.model.sample_preference(utility_gap, rng)
        if verdict in ("first", "second"):
            verdict = "first" if self._add_noise(verdict == "first", rng, label_count) else "second"
        return Answer(verdict=verdict)

    def _add_noise(self, is_positive: bool, rng: Random, label_count: int) -> bool:
        return self.teacher.noise_model(is_positive, rng, label_count) != self.model.sample_slip(rng)

    def _find_correction(self, opinion: Opinion, action: Action) -> list[float] | None:
        """After a timing error, `action` may be one of the best actions of `opinion`."""
        if is_action_good(opinion, action, self.env):
            return None
        best_actions = find_best_actions(opinion, self.env) or []
        return next((list(best) for best in best_actions if not isinstance(best, int)), None)

    def _sum_utilities(self, snapshots: Iterable[StepSnapshot]) -> float | None:
        utilities = [utility for snapshot in snapshots if (utility := self._read_utility(snapshot)) is not None]
        return math.fsum(utilities) if utilities else None

    def _read_utility(self, snapshot: StepSnapshot) -> float | None:
        opinion: object = self.teacher.judge(snapshot)
        if isinstance(opinion, Opinion):
            utility: object = opinion.utility
            if utility is None or (isinstance(utility, Real) and math.isfinite(utility)):
                return opinion.utility
        raise FreshError(
            f"a teacher must return a freshrl.Opinion whose utility is None or a finite number, but it returned "
            f"{opinion!r}"
        )

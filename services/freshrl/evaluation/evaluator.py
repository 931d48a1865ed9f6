"""The evaluator: validates the learner's policies, records previews and runs parameter search, in time slices."""

import time
from collections.abc import Callable

import numpy as np

from freshrl.contracts.artifacts import PolicyHeader
from freshrl.evaluation.jobs import Job
from freshrl.evaluation.model_selection import ModelSelector
from freshrl.evaluation.parameter_search import ParameterNoiseSearch
from freshrl.evaluation.preview import PreviewRecorder
from freshrl.evaluation.trust_search import TrustSearch
from freshrl.feedback.network import FeedbackNetwork
from freshrl.storage.artifacts import Artifact

VALIDATION_FRACTION = 0.2
"""Upper bound on the fraction of wall time spent validating."""
SEARCH_FRACTION = 0.4
"""Upper bound on the fraction of wall time spent on parameter search."""
CYCLE_TIMEOUT_SECONDS = 300
VALIDATION_SECONDS = 15
"""A validation that has worked this long starts no further episodes."""


class Evaluator:
    """Every actor has one, and only the holder of the evaluator lease does any work."""

    def __init__(
        self, selector: ModelSelector, rng: np.random.Generator, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._selector, self._search, self._clock = selector, ParameterNoiseSearch(selector, rng), clock
        self._trust_search = TrustSearch(selector)
        self._interval_seconds = selector.manifest.settings.learner.validation_seconds
        settings = selector.manifest.settings
        self._is_search_enabled = settings.actor.search and settings.shaping.game_weight > 0
        self.can_search = True
        """If False, parameter search is suspended."""
        self._cycle: Job[None] | None = None
        self._cycle_seconds = self._next_validation_time = self._next_search_time = 0.0
        self._next_cycle_time = clock() + self._interval_seconds
        self._update_count: int | None = None
        self._label_count, self._has_learner_plateaued = 0, False

    @property
    def is_leader(self) -> bool:
        return self._selector.lease.is_holder

    @property
    def has_work(self) -> bool:
        """False if `step` would not use its arguments, so that the caller need not fetch them."""
        is_due = self._update_count is None or self._clock() >= self._next_cycle_time
        return bool(self._cycle) or (is_due and self.is_leader)

    def step(
        self, policy: Artifact[PolicyHeader], fnn: FeedbackNetwork | None, should_return: Callable[[], bool]
    ) -> bool:
        """Work until `should_return()`, if a cycle is in progress or due for `policy`. Returns False if idle."""
        start_time, header = self._clock(), policy.header
        if self._update_count is None:
            self._update_count = header.updates
        is_due = start_time >= self._next_cycle_time and header.updates != self._update_count
        if not self._cycle and is_due and self._selector.lease.is_holder:
            self._cycle, self._cycle_seconds = self._run_cycle(policy, fnn), 0
            self._next_cycle_time, self._update_count = start_time + self._interval_seconds, header.updates
        if not (cycle := self._cycle):
            return False
        self._cycle = None  # stays None if the cycle ends or raises
        for _ in cycle:
            if should_return():
                self._cycle = cycle
                break
        self._cycle_seconds += self._clock() - start_time
        return True

    def _is_timed_out(self) -> bool:
        return self._cycle_seconds > CYCLE_TIMEOUT_SECONDS

    def _run_cycle(self, policy: Artifact[PolicyHeader], fnn: FeedbackNetwork | None) -> Job[None]:
        """Validate `policy`, and search if the label count is unchanged and the learner has not improved."""
        selector, start_time = self._selector, self._clock()
        has_new_labels, self._label_count = self._label_count != policy.header.labels, policy.header.labels
        if start_time >= self._next_validation_time:
            preview = PreviewRecorder(selector.manifest.settings.shaping)
            has_improved = yield from selector.validate(
                policy,
                self._is_timed_out,
                preview.record_step,
                accept_partial=True,
                should_finish=lambda: self._cycle_seconds > VALIDATION_SECONDS,
            )
            if epoch := selector.lease.confirm_epoch():
                preview.save(selector.store, epoch, policy.header, fnn)
            self._has_learner_plateaued = not has_improved
            if not has_new_labels and selector.manifest.settings.shaping.game_weight:
                yield from self._trust_search.validate_other_level(
                    policy, self._is_timed_out, has_improved=has_improved
                )
            self._next_validation_time = start_time + self._cycle_seconds / VALIDATION_FRACTION
        if self._is_search_enabled and self.can_search and self._has_learner_plateaued and not has_new_labels:
            yield from self._search_if_due(policy.header)

    def _search_if_due(self, latest: PolicyHeader) -> Job[None]:
        start_time, start_seconds = self._clock(), self._cycle_seconds
        if start_time < self._next_search_time:
            return
        while (spent_seconds := self._cycle_seconds - start_seconds) < SEARCH_FRACTION * self._interval_seconds:
            if not self._selector.lease.is_holder or not (
                yield from self._search.run_generation(latest, self._is_timed_out)
            ):
                return
            yield
        self._next_search_time = start_time + spent_seconds / SEARCH_FRACTION

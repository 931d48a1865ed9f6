"""Keeps the ratio of sampled to collected transitions at `learner.samples_per_step`."""

from prometheus_client import Counter

from freshrl.contracts.settings import LearnerSettings

MAX_LEAD_STEPS = 4096
"""How far collection may run ahead of training, so that the learner has work while an actor validates."""
MAX_BACKLOG_FACTOR = 4
"""Recordings add steps without the learner's credit. Updates beyond this multiple of the window are skipped."""
UPDATE_SECONDS_SMOOTHING = 0.02

SKIPPED_STEPS_METRIC = Counter("freshrl_learner_skipped_steps", "Steps whose updates were skipped due to a backlog")


class RateLimiter:
    def __init__(self, settings: LearnerSettings) -> None:
        self._steps_per_update = settings.batch / settings.samples_per_step
        self._max_in_flight_steps = settings.replay_steps / 2
        self._pending_step_count = self._update_seconds = 0.0
        self.chunk_seconds = 0.0
        """The time that an actor takes to collect a chunk."""

    @property
    def can_update(self) -> bool:
        return self._pending_step_count >= self._steps_per_update

    @property
    def step_demand(self) -> float:
        """The steps that actors should be collecting now. Not positive if the learner has enough."""
        return self._window_steps - self._pending_step_count

    @property
    def _window_steps(self) -> float:
        """The lead, plus the steps that the learner consumes while a chunk is collected (Little's law)."""
        update_count = self.chunk_seconds / self._update_seconds if self._update_seconds else 0
        in_flight_steps = min(update_count * self._steps_per_update, self._max_in_flight_steps)
        return MAX_LEAD_STEPS + self._steps_per_update + in_flight_steps

    def record_steps(self, step_count: int) -> None:
        skipped_count = max(0, self._pending_step_count - MAX_BACKLOG_FACTOR * self._window_steps)
        SKIPPED_STEPS_METRIC.inc(skipped_count)
        self._pending_step_count += step_count - skipped_count

    def record_update(self, seconds: float) -> None:
        self._pending_step_count -= self._steps_per_update
        self._update_seconds += (seconds - self._update_seconds) * (
            UPDATE_SECONDS_SMOOTHING if self._update_seconds else 1
        )

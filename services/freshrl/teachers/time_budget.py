"""Limits and paces the person-seconds that the labeling service charges to a teacher."""

import math
import time
from collections.abc import Callable

INITIAL_FRACTION = 0.1
"""Of a paced budget. It is available at once, so that learning starts with some labels."""


class TimeBudget:
    def __init__(
        self,
        person_minutes: float | None,
        spent_seconds: float,
        spread_minutes: float | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """The part of `person_minutes` that is not yet spent is released evenly over the next `spread_minutes`."""
        self.limit_seconds = 60 * (person_minutes or math.inf)
        self._initial_seconds, self._clock, self._start_time = spent_seconds, clock, clock()
        self._spread_seconds = 60 * (spread_minutes or 0)
        self._max_answer_seconds = 0.0

    def record_answer(self, answer_seconds: float) -> None:
        self._max_answer_seconds = max(self._max_answer_seconds, answer_seconds)

    def is_exhausted(self, spent_seconds: float) -> bool:
        """True if the most expensive answer so far would reach the limit. An answer's cost is known only afterwards."""
        return spent_seconds + self._max_answer_seconds >= self.limit_seconds

    def is_ahead_of_schedule(self, spent_seconds: float) -> bool:
        if not self._spread_seconds:
            return False
        elapsed_fraction = (self._clock() - self._start_time) / self._spread_seconds
        released_fraction = INITIAL_FRACTION + (1 - INITIAL_FRACTION) * elapsed_fraction
        return spent_seconds - self._initial_seconds > released_fraction * (self.limit_seconds - self._initial_seconds)

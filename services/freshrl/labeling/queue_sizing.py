"""Sizes the task queue from the recent answer rate.

A low rate gives a short queue, whose questions come from the current policy. A high rate gives a queue that is long
enough to keep every person busy. Simulated teachers wait instead, so that their label budget is spent on questions
that reflect their earlier answers.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from freshrl.contracts.labeler_api import AnswerCounts
from freshrl.contracts.settings import LabelingSettings

RATE_WINDOW_SECONDS = 20
MIN_QUEUE_SECONDS, MAX_QUEUE_SECONDS = 3, 10
MAX_QUEUE_QUESTIONS = 2000
QUEUE_FRACTION_OF_LABELS = 0.04
"""Larger batches cost less per question. They are also staler, which matters less as the FNN gets more labels."""
MIN_RESERVE_QUESTIONS, RESERVE_SECONDS = 4, 1
QUESTIONS_PER_COMPARISON = 4
"""A queue of only comparisons is shorter by this factor: they take longer, and must be about recent play."""


class QueueSize(NamedTuple):
    """In questions."""

    target: int
    reserve: float
    """At or below this depth, a refill is urgent."""


def get_min_target(settings: LabelingSettings) -> int:
    if "binary" in settings.feedback:
        return settings.queue_questions
    return math.ceil(settings.queue_questions / QUESTIONS_PER_COMPARISON) if "comparison" in settings.feedback else 0


class QueueSizer:
    def __init__(self, min_target: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._min_target, self._clock = min_target, clock
        self._samples: deque[tuple[float, int]] = deque()
        """The time and the answer count of each call within the last `RATE_WINDOW_SECONDS`."""

    def update_size(self, counts: AnswerCounts, *, has_only_teachers: bool = False) -> QueueSize:
        """Record the run's current answer counts, and return the resulting size."""
        now, answer_count = self._clock(), counts.labels + counts.unsure
        self._samples.append((now, answer_count))
        while self._samples[0][0] < now - RATE_WINDOW_SECONDS:
            self._samples.popleft()
        answers_per_second = (answer_count - self._samples[0][1]) / RATE_WINDOW_SECONDS
        lower_bound = 0 if has_only_teachers else answers_per_second * MIN_QUEUE_SECONDS
        upper_bound = min(answers_per_second * MAX_QUEUE_SECONDS, MAX_QUEUE_QUESTIONS)
        target = round(min(max(lower_bound, QUEUE_FRACTION_OF_LABELS * counts.labels), upper_bound))
        reserve = -math.inf if has_only_teachers else max(MIN_RESERVE_QUESTIONS, answers_per_second * RESERVE_SECONDS)
        return QueueSize(max(target, self._min_target), reserve)

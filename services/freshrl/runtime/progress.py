"""Formats the status line of a launch."""

import time
from collections import deque

from freshrl.contracts.score_format import format_score
from freshrl.contracts.settings import Settings
from freshrl.fnn_trainer.query_strategies.registry import get_strategy_entry
from freshrl.storage.run_status import RunStatus

RATE_WINDOW_SECONDS = 15


def describe_fnn_wait(settings: Settings, status: RunStatus) -> str | None:
    """What a run with `learner.wait_for_fnn` needs before it trains. None if it is not waiting."""
    if not settings.learner.wait_for_fnn or status.fnn_version:
        return None
    labeling = settings.labeling
    if get_strategy_entry(labeling.strategy).requires_random_phase and not status.labels:
        episode_count = min(status.episodes, labeling.random_episodes)
        return f"waiting for random episodes to label: {episode_count} of {labeling.random_episodes}"
    return f"waiting for the first labels: {status.labels:,} of {settings.fnn.first_labels:,}"


class ProgressFormatter:
    """Estimates the step rate and the remaining time from the statuses that it has formatted."""

    def __init__(self, deadline: float | None, max_steps: int | None) -> None:
        self._deadline, self._max_steps = deadline, max_steps
        self._history: deque[tuple[float, int]] = deque()

    def format_status(self, status: RunStatus) -> str:
        now = time.monotonic()
        self._history.append((now, status.steps))
        while self._history[0][0] < now - RATE_WINDOW_SECONDS:
            self._history.popleft()
        first_time, first_steps = self._history[0]
        steps_per_second = (status.steps - first_steps) / max(now - first_time, 1)
        estimates = [self._deadline - now] if self._deadline else []
        if self._max_steps and steps_per_second:
            estimates.append((self._max_steps - status.steps) / steps_per_second)
        remaining = "{}:{:02d} left".format(*divmod(max(0, round(min(estimates))), 60)) if estimates else "Ctrl-C stops"
        score = "-" if status.training_score is None else format_score(status.training_score)
        return (
            f"training score {score} | {status.labels:,} labels | {status.steps:,} steps | "
            f"{steps_per_second:,.0f} steps/s | {remaining}"
        )

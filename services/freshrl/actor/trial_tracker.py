"""Divides an environment's steps into trials, in each of which an advised agent keeps one trust level."""

from freshrl.contracts.experience import TrustTrial
from freshrl.envs.episode_runner import EpisodeRunner

MAX_TRIAL_STEPS = 5000
"""A longer episode is divided, so that the levels are compared even if it never ends."""


class TrialTracker:
    def __init__(self, runner: EpisodeRunner) -> None:
        self._runner, self._previous_score = runner, 0.0
        self._initial_label_count = 0

    @property
    def is_done(self) -> bool:
        """Call after a step."""
        return self._runner.is_done or self._runner.step_count % MAX_TRIAL_STEPS == 0

    def end_trial(self, trust_level: int | None, exploration_rate: float, label_count: int) -> list[TrustTrial]:
        """Returns the trial, unless it had no `trust_level`. The next one begins with an FNN of `label_count`."""
        runner, initial_label_count, self._initial_label_count = self._runner, self._initial_label_count, label_count
        score = runner.score - self._previous_score * (runner.step_count > MAX_TRIAL_STEPS)
        self._previous_score, step_count = runner.score, (runner.step_count - 1) % MAX_TRIAL_STEPS + 1
        if trust_level is None:
            return []
        return [
            TrustTrial(
                trust_level=trust_level,
                score=score,
                steps=step_count,
                label_count=initial_label_count,
                exploration_rate=exploration_rate,
                has_valid_score=runner.has_valid_score,
            )
        ]

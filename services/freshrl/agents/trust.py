"""Selects how far the agent relies on feedback, by the environment's returns at each level of trust.

Actors rotate through all levels, one for each trial, so every level is measured throughout a run.
"""

import math
from collections import deque
from collections.abc import Iterable

import numpy as np

from freshrl.contracts.experience import TrustTrial
from freshrl.contracts.serialization import Array

TRUST_LEVELS = (0.0, 0.4, 0.7, 0.98)
"""The weight of feedback in the choice of an action. The rest goes to the environment's value."""
TOP_LEVEL = len(TRUST_LEVELS) - 1
MIN_WINDOW_TRIALS, MAX_WINDOW_TRIALS, WINDOW_STEPS = 48, 128, 40_000
"""The window of recent trials holds about `WINDOW_STEPS` steps, within these bounds."""
MIN_LEVEL_TRIALS = 3
SWITCH_STANDARD_ERRORS = 1.5
MIN_LABEL_FRACTION = 0.8
"""A trial is outdated if its FNN had less than this fraction of the current FNN's labels."""


class TrustSelector:
    def __init__(self) -> None:
        self._trials: deque[TrustTrial] = deque(maxlen=MAX_WINDOW_TRIALS)
        self._min_label_count = 0.0

    def discard_outdated_trials(self, label_count: int) -> bool:
        """For a new FNN. Returns True if that leaves `TOP_LEVEL` unmeasured, so that it should be selected again."""
        self._min_label_count, trials = MIN_LABEL_FRACTION * label_count, list(self._trials)
        self._trials.clear()
        self.add_trials(trials)
        top_level_count = sum(trial.trust_level == TOP_LEVEL for trial in self._trials)
        return len(self._trials) < len(trials) and top_level_count < MIN_LEVEL_TRIALS

    def add_trials(self, trials: Iterable[TrustTrial]) -> None:
        self._trials.extend(trial for trial in trials if trial.label_count >= self._min_label_count)
        step_count = sum(trial.steps for trial in self._trials)
        while len(self._trials) > MIN_WINDOW_TRIALS and step_count > WINDOW_STEPS:
            step_count -= self._trials.popleft().steps

    def select_level(self, current_level: int) -> int:
        """The level with the highest mean score, if that is significantly above the mean of `current_level`.

        Without a reward all trials tie, so the level stays at its initial value, `TOP_LEVEL`.
        """
        levels = np.array([trial.trust_level for trial in self._trials])
        scores = standardize_scores(list(self._trials))
        samples = {level: scores[levels == level] for level in range(len(TRUST_LEVELS))}
        samples = {level: sample for level, sample in samples.items() if len(sample) >= MIN_LEVEL_TRIALS}
        if current_level not in samples:
            return current_level
        best_level = max(samples, key=lambda level: (samples[level].mean(), level))
        best, current = samples[best_level], samples[current_level]
        standard_error = scores.std() * math.sqrt(1 / len(best) + 1 / len(current))
        return best_level if best.mean() - current.mean() > SWITCH_STANDARD_ERRORS * standard_error else current_level


def standardize_scores(trials: list[TrustTrial]) -> Array:
    """Each trial's z-score among those with a similar exploration rate, which affects scores too.

    A trial without a valid score is a standard deviation below the lowest that has one. Ranks would favor a level that
    usually scores a little higher and sometimes fails, even if its mean is lower.
    """
    scores = np.array([trial.score if trial.has_valid_score else math.nan for trial in trials])
    groups = np.floor(np.log10([trial.exploration_rate + 1e-3 for trial in trials]) * 1.5)
    z_scores = np.zeros(len(trials))
    for group in np.unique(groups):
        values = scores[groups == group]
        if len(valid_values := _standardize(values[~np.isnan(values)])):
            values[~np.isnan(values)] = valid_values
            z_scores[groups == group] = _standardize(np.nan_to_num(values, nan=valid_values.min() - 1))
    return z_scores


def _standardize(values: Array) -> Array:
    """All 0 if `values` differ only by rounding errors."""
    if not len(values) or math.isclose(values.min(), values.max(), rel_tol=1e-12):
        return np.zeros(len(values))
    z_scores: Array = (values - values.mean()) / values.std()
    return z_scores

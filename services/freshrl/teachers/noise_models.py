"""Label noise: each model maps a true label (good or bad) to the label that the teacher submits."""

from collections.abc import Callable
from random import Random

type NoiseModel = Callable[[bool, Random, int], bool]
"""(is_good, rng, label_count) -> submitted is_good, where `label_count` is the number of labels given so far."""

FLIP_PROBABILITY = 0.1
MAX_DRIFT_PROBABILITY = 0.2
DRIFT_RAMP_LABELS = 250


def keep_label(is_good: bool, rng: Random, label_count: int) -> bool:
    return is_good


def flip_label_randomly(is_good: bool, rng: Random, label_count: int) -> bool:
    return is_good != (rng.random() < FLIP_PROBABILITY)


def drift_label_to_bad(is_good: bool, rng: Random, label_count: int) -> bool:
    """Apply `flip_label_randomly`, then turn good into bad with a probability that rises with `label_count`."""
    drift_probability = MAX_DRIFT_PROBABILITY * min(1, label_count / DRIFT_RAMP_LABELS)
    return flip_label_randomly(is_good, rng, label_count) and rng.random() >= drift_probability


def sample_uniform_label(is_good: bool, rng: Random, label_count: int) -> bool:
    return rng.random() < 0.5


def force_bad_label(is_good: bool, rng: Random, label_count: int) -> bool:
    return False


def invert_label(is_good: bool, rng: Random, label_count: int) -> bool:
    return not is_good

"""Estimates how often labels are wrong, from duplicate questions: those with the same frames, kind and action."""

import math
import zlib
from typing import NamedTuple

import numpy as np

from freshrl.contracts.array_dict import ArrayDict, get_frames
from freshrl.contracts.messages import QuestionKind
from freshrl.contracts.serialization import Array

PRIOR_AGREEMENTS = 10
"""Prevents the first few disagreements from determining the error rate."""
MAX_ERROR_RATE = 0.2


class LabelNoiseEstimate(NamedTuple):
    error_rate: float
    """The fraction of all answers that are wrong."""
    error_probability: Array
    """For each answer, the probability that it is wrong, given the answers to its duplicates."""


def hash_observation(state: ArrayDict) -> int:
    """Hashes the last two frames of one state."""
    return zlib.crc32(b"".join(frames[-2:].tobytes() for frames in get_frames(state).values()))


def compute_duplicate_key(observation_hash: int, action: int, kind: QuestionKind) -> int:
    return observation_hash << 16 | (action + 1 if kind == "action" else 0)


def estimate_label_noise(duplicate_keys: Array, votes: Array) -> LabelNoiseEstimate:
    """`votes` is +1 for good, -1 for bad and 0 for "not sure".

    Two answers with the error rate e disagree with probability 2e(1 - e), which is solved for e. Each vote then
    multiplies the odds of its verdict by (1 - e) / e.
    """
    _, groups = np.unique(duplicate_keys, return_inverse=True)
    good_counts, bad_counts = np.bincount(groups, votes > 0), np.bincount(groups, votes < 0)
    pair_counts = (good_counts + bad_counts) * (good_counts + bad_counts - 1) / 2
    has_pairs = pair_counts > 0
    disagreement = ((good_counts * bad_counts)[has_pairs] / pair_counts[has_pairs]).sum() / (
        has_pairs.sum() + PRIOR_AGREEMENTS
    )
    error_rate = min(MAX_ERROR_RATE, (1 - math.sqrt(max(0, 1 - 2 * disagreement))) / 2)
    if not error_rate:
        return LabelNoiseEstimate(0, np.zeros(len(votes), np.float32))
    vote_margins = np.clip((good_counts - bad_counts)[groups] * votes, -8, 8)
    return LabelNoiseEstimate(
        error_rate, (1 / (1 + ((1 - error_rate) / error_rate) ** vote_margins)).astype(np.float32)
    )

"""Observations, frames and states are dictionaries of arrays. These functions treat one as if it were an array.

| Term        | Keys                              | Shape of each entry                                  |
|-------------|-----------------------------------|------------------------------------------------------|
| observation | `IMAGE`, `VECTOR` or both         | unscaled; an image is uint8 [H, W, channels]         |
| frame       | the same                          | preprocessed; an image is square planes              |
| state       | the same, and `PAST_ACTIONS`      | [stack, *frame], and [history_length], oldest first  |
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from freshrl.contracts.serialization import Array

type ArrayDict = dict[str, Array]

IMAGE, VECTOR, PAST_ACTIONS = "image", "vector", "past_actions"
FLOAT32_MAX = float(np.finfo(np.float32).max)


def index_arrays(arrays: ArrayDict, index: Any) -> ArrayDict:
    return {name: array[index] for name, array in arrays.items()}


def stack_arrays(items: Sequence[ArrayDict]) -> ArrayDict:
    return {name: np.array([item[name] for item in items]) for name in items[0]}


def concatenate_arrays(items: Sequence[ArrayDict]) -> ArrayDict:
    return {name: np.concatenate([item[name] for item in items]) for name in items[0]}


def count_rows(arrays: ArrayDict) -> int:
    return len(next(iter(arrays.values())))


def get_frames(states: ArrayDict) -> ArrayDict:
    """The entries of a state, or of a batch of states, that hold frames."""
    return {name: array for name, array in states.items() if name != PAST_ACTIONS}


def compare_rows(left: ArrayDict, right: ArrayDict) -> Array:
    """For two batches of B rows, whether each row is equal in every entry. -> [B]"""
    is_equal: Array = np.logical_and.reduce(
        [(left[name] == right[name]).all(tuple(range(1, left[name].ndim))) for name in left]
    )
    return is_equal


def are_finite(arrays: ArrayDict) -> bool:
    """True if every value is finite as float32."""
    return all(array.dtype.kind != "f" or (np.abs(array) <= FLOAT32_MAX).all() for array in arrays.values())


def hash_arrays(arrays: ArrayDict) -> int:
    """Of their bytes. The value is comparable only within one process."""
    return hash(tuple(array.tobytes() for array in arrays.values()))

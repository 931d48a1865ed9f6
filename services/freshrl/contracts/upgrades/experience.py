"""Upgrades chunks, recordings, clips and snapshots from format 1, in which an observation was a single array.

A vector that came with an image was stored in extra pixel rows, as zero-padded little-endian floats.
"""

import math
from collections.abc import Sequence

import numpy as np

from freshrl.contracts.array_dict import IMAGE, VECTOR, ArrayDict
from freshrl.contracts.serialization import Array

RENAMED_ARRAYS = {
    "played": "is_transition",
    "moments": "snapshots",
    "moment_ends": "snapshot_ends",
    "pictures": "rgb_frames",
    "observation": "raw_observation",
}


def get_packed_dtype(vector_offsets: Sequence[float] | None) -> str:
    """The dtype of the vector in a raw observation. In a preprocessed frame it was always float32."""
    return "<f8" if vector_offsets else "<f4"


def count_feature_rows(vector_size: int, row_shape: Sequence[int], dtype: str) -> int:
    return np.dtype(dtype).itemsize * math.ceil(vector_size / math.prod(row_shape))


def upgrade_experience(arrays: ArrayDict, vector_size: int, dtype: str) -> ArrayDict:
    """`vector_size` counts the features beside an image, and is ignored where there is no image."""
    upgraded = {RENAMED_ARRAYS.get(name, name): array for name, array in arrays.items()}
    if "earlier_observations" in upgraded:  # an empty one had no shape
        upgraded["earlier_observations"] = (
            arrays["earlier_observations"]
            .reshape(-1, *arrays["observations"].shape[1:])
            .astype(arrays["observations"].dtype)
        )
    for field in upgraded.keys() & {"frames", "observations", "earlier_observations"}:
        upgraded |= {
            f"{field}/{name}": part for name, part in _split_batch(upgraded.pop(field), vector_size, dtype).items()
        }
    if "raw_observation" in upgraded:
        parts = _split_batch(upgraded.pop("raw_observation")[None], vector_size, dtype)
        upgraded |= {f"raw_observation/{name}": part[0] for name, part in parts.items()}
    return upgraded


def _split_batch(batch: Array, vector_size: int, dtype: str) -> ArrayDict:
    if batch.ndim == 2:
        return {VECTOR: batch}
    if not vector_size:
        return {IMAGE: batch}
    height = batch.shape[1] - count_feature_rows(vector_size, batch.shape[2:], dtype)
    feature_bytes = np.ascontiguousarray(batch[:, height:]).reshape(len(batch), math.prod(batch[:, height:].shape[1:]))
    return {IMAGE: batch[:, :height], VECTOR: feature_bytes.view(dtype)[:, :vector_size]}

"""Converts between Gymnasium's spaces and `SpaceSpec`."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from freshrl.contracts.space_spec import SpaceSpec

MAX_TEXT_LENGTH = 10_000

type Space = spaces.Space[Any]


def is_text_space(space: Space) -> bool:
    """True for `Text`, and for a custom space of strings."""
    return space.dtype is not None and space.dtype.kind == "U"


def to_space_spec(space: Space) -> SpaceSpec:
    if isinstance(space, spaces.Dict):
        entries = [(key if isinstance(key, int) else str(key), to_space_spec(entry)) for key, entry in space.items()]
        return SpaceSpec(kind="Dict", entries=entries)
    if isinstance(space, spaces.Tuple | spaces.OneOf):
        return SpaceSpec(
            kind="Tuple" if isinstance(space, spaces.Tuple) else "OneOf",
            entries=list(enumerate(map(to_space_spec, space.spaces))),
        )
    fields: dict[str, Any] = {"shape": space.shape, "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        bounds = (float(space.low.min()), float(space.high.max())) if space.low.size else (0, 0)
        low, high = (bound if math.isfinite(bound) else None for bound in bounds)
        return SpaceSpec(kind="Box", low=low, high=high, **fields)
    if isinstance(space, spaces.Discrete):
        return SpaceSpec(kind="Discrete", ranges=[(int(space.start), int(space.start) + int(space.n))], **fields)
    if isinstance(space, spaces.MultiDiscrete):
        pairs = zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True)
        return SpaceSpec(kind="MultiDiscrete", ranges=[(start, start + count) for start, count in pairs], **fields)
    if isinstance(space, spaces.MultiBinary):
        return SpaceSpec(kind="MultiBinary", ranges=[(0, 2)] * math.prod(space.shape), **fields)
    return SpaceSpec(kind="Text" if is_text_space(space) else "Other")


def build_space(spec: SpaceSpec) -> Space:
    """Every element of a Box gets the same bounds, and a custom space of strings becomes `Text`."""
    entries = [(key, build_space(entry)) for key, entry in spec.entries]
    dtype = np.dtype(spec.dtype).type
    starts, stops = np.array(spec.ranges, np.int64).reshape(-1, 2).T
    match spec.kind:
        case "Dict":
            return spaces.Dict(entries)  # type: ignore[arg-type]
        case "Tuple" | "OneOf":
            return (spaces.Tuple if spec.kind == "Tuple" else spaces.OneOf)([entry for _, entry in entries])
        case "Box":
            low, high = -np.inf if spec.low is None else spec.low, np.inf if spec.high is None else spec.high
            if np.issubdtype(dtype, np.integer):  # as floats, the limits of a 64-bit integer are out of its range
                low, high = int(max(low, np.iinfo(dtype).min)), int(min(high, np.iinfo(dtype).max))
            return spaces.Box(np.full(spec.shape, low, dtype), np.full(spec.shape, high, dtype), spec.shape, dtype)
        case "Discrete":
            return spaces.Discrete(int(stops[0] - starts[0]), start=int(starts[0]), dtype=dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete((stops - starts).reshape(spec.shape), dtype, start=starts.reshape(spec.shape))
        case "MultiBinary":
            return spaces.MultiBinary(spec.shape[0] if len(spec.shape) == 1 else spec.shape)
        case "Text":
            return spaces.Text(MAX_TEXT_LENGTH, min_length=0)
        case _:
            return spaces.Space()

"""The replay buffer: a ring of whole chunks. It holds the environment's rewards, and shaping is applied on sampling."""

from typing import NamedTuple

import numpy as np

from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS, ArrayDict, are_finite
from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.experience import Chunk
from freshrl.contracts.serialization import Array
from freshrl.contracts.state_spec import StateSpec
from freshrl.replay.compressed_array import CompressedArray

COLUMNS = ("past_actions", "is_transition", "action", "greedy", "reward", "terminated")


class NStepIndices(NamedTuple):
    """Up to N consecutive transitions from each of B start rows."""

    rows: Array
    """[B, N + 1]. After the end of its segment, or a lost life, a sequence repeats its last row."""
    is_valid: Array
    """[B, N]: False where `rows` repeats."""


class ReplayBuffer:
    """Has one row for each frame, laid out as in a `Chunk`."""

    def __init__(self, spec: StateSpec, capacity: int) -> None:
        self.capacity, self._spec = capacity, spec
        self._stack_offsets = np.arange(1 - spec.stack_size, 1)
        self._frames: dict[str, CompressedArray | Array] = {
            name: CompressedArray(capacity, shape, dtype) if name == IMAGE else np.zeros((capacity, *shape), dtype)
            for name, (shape, dtype) in spec.frame_specs.items()
        }
        self.past_actions = np.zeros((capacity, spec.history_length), np.int16)
        self.is_transition = np.zeros(capacity, bool)
        self.action, self.greedy = np.zeros((2, capacity), spec.env.action_dtype)
        self.reward = np.zeros(capacity, np.float32)
        self.terminated = np.zeros(capacity, bool)
        self.is_life_lost = np.zeros(capacity, bool)
        self.transition_count = 0
        self._rows_by_key: dict[str, slice] = {}
        self._write_index = self._used_row_count = 0

    def __contains__(self, key: str) -> bool:
        return key in self._rows_by_key

    def validate_chunk(self, chunk: Chunk) -> None:
        """Raise `InvalidDataError` unless `add` can take `chunk`."""
        row_count, spec = len(chunk.is_transition), self._spec
        if not spec.stack_size < row_count <= self.capacity:
            raise InvalidDataError(f"a chunk has {row_count} rows; expected {spec.stack_size + 1} to {self.capacity}")
        expected_frames = {name: ((row_count, *shape), dtype) for name, (shape, dtype) in spec.frame_specs.items()}
        if (
            frames := {name: (array.shape, array.dtype.name) for name, array in chunk.frames.items()}
        ) != expected_frames:
            raise InvalidDataError(f"a chunk's frames are {frames}; expected {expected_frames}")
        for name in COLUMNS:
            if (shape := getattr(chunk, name).shape) != (expected_shape := (row_count, *getattr(self, name).shape[1:])):
                raise InvalidDataError(f"a chunk's {name}.shape is {shape}; expected {expected_shape}")
        if chunk.is_transition[: spec.stack_size - 1].any() or chunk.is_transition[-1]:
            raise InvalidDataError("a chunk has a transition without its earlier frames or its next frame")
        if not all(0 <= row < row_count for row in chunk.header.lost_life_rows):
            raise InvalidDataError(f"a chunk's lost_life_rows are not all in [0, {row_count})")
        for name, arrays in {
            "an observation": chunk.frames,
            "a reward": {"reward": chunk.reward},
            "an action": {"action": chunk.action, "greedy": chunk.greedy},
        }.items():
            if not are_finite(arrays):
                raise InvalidDataError(f"a chunk has {name} that is not finite")
        actions = np.stack([chunk.action, chunk.greedy])
        if not spec.env.bounds and not ((actions >= 0) & (actions < spec.action_count)).all():
            raise InvalidDataError(f"a chunk has an action outside [0, {spec.action_count})")

    def add(self, key: str, chunk: Chunk) -> tuple[slice, list[str]]:
        """Returns the rows written, and the keys of the evicted chunks."""
        row_count, evicted_keys = len(chunk.is_transition), []
        if self._write_index + row_count > self.capacity:
            evicted_keys += self._evict_chunks(self._write_index, self.capacity)
            self._write_index = 0
        rows = slice(self._write_index, self._write_index + row_count)
        evicted_keys += self._evict_chunks(rows.start, rows.stop)
        for name, column in self._frames.items():
            column[rows] = chunk.frames[name]
        for name in COLUMNS:
            getattr(self, name)[rows] = getattr(chunk, name)
        self.is_life_lost[rows] = np.isin(np.arange(row_count), chunk.header.lost_life_rows)
        self._rows_by_key[key] = rows
        self._write_index, self._used_row_count = rows.stop, max(self._used_row_count, rows.stop)
        self.transition_count += int(chunk.is_transition.sum())
        return rows, evicted_keys

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """The rows of `count` transitions, sampled uniformly with replacement."""
        rows = np.empty(0, np.int64)
        while len(rows) < count:
            candidates = rng.integers(self._used_row_count, size=2 * count)
            rows = np.concatenate([rows, candidates[self.is_transition[candidates]]])
        return rows[:count]

    def get_recent_rows(self, count: int) -> Array:
        """Of the last `count` rows written, those in which a transition starts or ends."""
        rows = np.arange(max(0, self._write_index - count), self._write_index)
        return rows[self.is_transition[rows] | self.is_transition[rows - 1]]

    def get_n_step_indices(self, start_rows: Array, n: int) -> NStepIndices:
        following_rows = np.minimum(start_rows[:, None] + np.arange(n), self.capacity - 1)
        is_continued = self.is_transition[following_rows]
        is_continued[:, 1:] &= ~self.is_life_lost[following_rows[:, :-1]]
        is_valid = np.logical_and.accumulate(is_continued, axis=1)
        return NStepIndices(
            start_rows[:, None] + np.minimum(np.arange(n + 1), is_valid.sum(1, keepdims=True)), is_valid
        )

    def get_frames(self, rows: Array) -> ArrayDict:
        return {name: column[rows] for name, column in self._frames.items()}

    def get_states(self, rows: Array) -> ArrayDict:
        return self.get_frames(rows[:, None] + self._stack_offsets) | {PAST_ACTIONS: self.past_actions[rows]}

    def _evict_chunks(self, start_row: int, stop_row: int) -> list[str]:
        evicted_keys = []
        for key, rows in self._rows_by_key.items():  # oldest first, which is their order after the write index
            if not start_row <= rows.start < stop_row:
                break
            self.transition_count -= int(self.is_transition[rows].sum())
            self.is_transition[rows] = False
            evicted_keys.append(key)
        for key in evicted_keys:
            del self._rows_by_key[key]
        return evicted_keys

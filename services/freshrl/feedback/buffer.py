"""The paper's feedback buffer B_f, stored by column so that operations on all of it stay fast.

A label has one row for each step that it judges, and its rows are consecutive.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from freshrl.contracts.array_dict import PAST_ACTIONS, VECTOR, ArrayDict, are_finite, index_arrays, stack_arrays
from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.experience import to_action_indices
from freshrl.contracts.labels import Label
from freshrl.contracts.messages import LabelKind
from freshrl.contracts.serialization import Array, join_blobs, split_blobs
from freshrl.contracts.settings import FnnSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.feedback.label_noise import (
    LabelNoiseEstimate,
    compute_duplicate_key,
    estimate_label_noise,
    hash_observation,
)
from freshrl.feedback.label_steps import VOTES, LabeledSteps
from freshrl.replay.compressed_array import CompressedArray

KIND_CODES: dict[LabelKind, int] = {"action": 0, "state": 1, "comparison": 2, "takeover": 3, "demonstration": 4}
"""The values of the column `kind`, which are stored."""
ACTION_KINDS: list[LabelKind] = ["action", "takeover", "demonstration"]
UNUSED_ID = -1
"""Of the rows that a label left, when an edit changed its number of steps."""
INITIAL_CAPACITY = 64
VALIDATION_BATCH_ROWS = 1024


class LabeledExample(NamedTuple):
    state: ArrayDict
    action: int
    label: Label


class LabelCounts(NamedTuple):
    """Of the labels with a nonzero weight, except "not sure". A range or a demonstration is one label."""

    actions: int
    states: int
    comparisons: int = 0


class FeedbackBuffer:
    def __init__(self, spec: StateSpec, settings: FnnSettings) -> None:
        self._settings, self._is_continuous = settings, bool(spec.env.bounds)
        self.head_kinds: list[LabelKind] = ["state"] if spec.env.bounds else ["state", *ACTION_KINDS]
        """The kinds of label that train the paper's heads. The others train a `FeedbackPart`."""
        columns = [
            ("id", np.int64),
            ("revision", np.int64),
            ("is_state_label", bool),
            ("vote", np.int8),
            ("weight", np.float32),
            ("mask", np.float32, (max(settings.action_heads, settings.state_heads),)),
            ("action", np.int64),
            (PAST_ACTIONS, np.int16, (spec.history_length,)),
            ("duplicate_key", np.int64),
            ("loss", np.float32),  # when the row was last sampled
            ("kind", np.int8),
            ("share", np.float32),
            ("segment", np.int8),
            ("action_vector", np.float32, (spec.action_count * self._is_continuous,)),
        ]
        self._table = np.zeros(INITIAL_CAPACITY, columns)
        self._frames = {
            name: CompressedArray(INITIAL_CAPACITY, (spec.stack_size, *shape), dtype)
            for name, (shape, dtype) in spec.frame_specs.items()
        }
        self._rows_by_label_id: dict[int, slice] = {}
        self._row_count = 0

    def __len__(self) -> int:
        """The number of rows. Withdrawn labels keep theirs."""
        return self._row_count

    def __getitem__(self, column: str) -> Array:
        """A writable view."""
        return self._table[column][: len(self)]

    def get_revision(self, label_id: int) -> int:
        """0 for a label that the buffer does not hold."""
        rows = self._rows_by_label_id.get(label_id)
        return int(self["revision"][rows.start]) if rows else 0

    def put(self, example: LabeledExample, revision: int) -> None:
        """`put_steps` for a verdict on one state or one discrete action."""
        state, action, label = example
        steps = LabeledSteps(np.array([label.step]), np.array([action]), VOTES[label.verdict])
        self.put_steps(label, steps, stack_arrays([state]), revision)

    def put_steps(self, label: Label, steps: LabeledSteps, states: ArrayDict, revision: int) -> None:
        """Add `label`, or replace the one with its id. `states` has one row for each of `steps`."""
        rows, head_count = self._allocate_rows(label.id, len(steps.steps)), self._table["mask"].shape[1]
        actions, duplicate_key = to_action_indices(steps.action), 0
        if len(actions) == 1 and label.kind in ("action", "state"):
            observation_hash = hash_observation(index_arrays(states, 0))
            duplicate_key = compute_duplicate_key(observation_hash, int(actions[0]), label.kind)
        values = {
            "id": label.id,
            "revision": revision,
            "is_state_label": label.kind == "state",
            "vote": steps.vote,
            "weight": label.weight,
            "mask": [*label.mask, *[0] * head_count][:head_count],
            "action": actions,
            PAST_ACTIONS: states[PAST_ACTIONS],
            "duplicate_key": duplicate_key,
            "loss": 1,
            "kind": KIND_CODES[label.kind],
            "share": steps.share,
            "segment": steps.segment,
            "action_vector": steps.action if steps.action.ndim > 1 else 0,
        }
        for name in self._column_names:
            self._table[name][rows] = values[name]
        for name, frames in self._frames.items():
            frames[rows] = states[name]

    def withdraw(self, label_id: int, revision: int) -> bool:
        """Set a label's weight to 0 as of `revision`. Returns False if the buffer does not hold `label_id`."""
        if not (rows := self._rows_by_label_id.get(label_id)):
            return False
        self["weight"][rows], self["revision"][rows] = 0, revision
        return True

    def has_kind(self, kinds: Collection[LabelKind]) -> Array:
        """For each row, whether its label has one of `kinds`."""
        return np.isin(self["kind"], [KIND_CODES[kind] for kind in kinds])

    def has_id(self, label_ids: Collection[int]) -> Array:
        return np.isin(self["id"], list(label_ids))

    def get_training_rows(self) -> Array:
        """Of the paper's heads."""
        is_used = (self["weight"] > 0) & ((self["vote"] != 0) | self._settings.learn_unsure)
        return np.flatnonzero(is_used & self.has_kind(self.head_kinds))

    def get_answered_rows(self, kinds: Collection[LabelKind] = KIND_CODES) -> Array:
        """Of the labels with a nonzero weight, except "not sure"."""
        return np.flatnonzero((self["weight"] > 0) & (self["vote"] != 0) & self.has_kind(kinds))

    def find_segments(self, rows: Array) -> tuple[Array, Array]:
        """For the `rows` of whole comparisons: each segment's first index into `rows`, and its length. -> [pairs, 2]"""
        starts = np.flatnonzero(np.diff(self["segment"][rows], prepend=1))
        return starts.reshape(-1, 2), np.diff(starts, append=len(rows)).reshape(-1, 2)

    def sum_shares(self, rows: Array) -> float:
        """The number of single labels that `rows`, indices or a mask, count as."""
        return round(float(self["share"][rows].sum(dtype=np.float64)), 3)

    def count_labels(self) -> LabelCounts:
        is_counted = (self["weight"] > 0) & (self["vote"] != 0) & (np.diff(self["id"], prepend=UNUSED_ID) != 0)
        counts = np.bincount(self["kind"][is_counted], minlength=len(KIND_CODES))
        state_count, comparison_count = int(counts[KIND_CODES["state"]]), int(counts[KIND_CODES["comparison"]])
        return LabelCounts(int(counts.sum()) - state_count - comparison_count, state_count, comparison_count)

    def estimate_noise(self, rows: Array) -> LabelNoiseEstimate:
        """From the labels on single steps. The other rows have an error probability of 0."""
        error_probability, is_single = np.zeros(len(rows), np.float32), self["share"][rows] == 1
        if not self._settings.tolerate_errors or not is_single.any():
            return LabelNoiseEstimate(0, error_probability)
        estimate = estimate_label_noise(self["duplicate_key"][rows[is_single]], self["vote"][rows[is_single]])
        error_probability[is_single] = estimate.error_probability
        return LabelNoiseEstimate(estimate.error_rate, error_probability)

    def get_actions(self, rows: Array) -> Array:
        return self["action_vector" if self._is_continuous else "action"][rows]

    def get_states(self, rows: Array) -> ArrayDict:
        return {name: frames[rows] for name, frames in self._frames.items()} | {PAST_ACTIONS: self[PAST_ACTIONS][rows]}

    def export_state(self) -> ArrayDict:
        rows = np.flatnonzero(self["id"] != UNUSED_ID)
        arrays = {name: self[name][rows] for name in self._column_names}
        for name, frames in self._frames.items():
            arrays[f"{name}/data"], arrays[f"{name}/ends"] = join_blobs(frames.blobs[rows].tolist())
        return arrays

    def load_state(self, arrays: ArrayDict) -> None:
        """Call on an empty buffer. It stays empty if this raises `InvalidDataError`."""
        try:
            row_count = len(arrays["id"])
            self._resize(row_count + INITIAL_CAPACITY)
            # An earlier release stored only labels on single steps, without these columns.
            defaults = {"kind": arrays["is_state_label"], "share": 1, "segment": 0, "action_vector": 0}
            for name in self._column_names:
                self._table[name][:row_count] = (defaults | arrays)[name]
            for name, frames in self._frames.items():
                frames.blobs[:row_count] = split_blobs(arrays[f"{name}/data"], arrays[f"{name}/ends"])
        except (KeyError, ValueError) as error:
            raise InvalidDataError(f"the stored feedback buffer does not match this run: {error!r}") from error
        if VECTOR in self._frames:
            for start in range(0, row_count, VALIDATION_BATCH_ROWS):
                rows = np.arange(start, min(row_count, start + VALIDATION_BATCH_ROWS))
                if not are_finite({VECTOR: self._frames[VECTOR][rows]}):
                    raise InvalidDataError("a stored feedback buffer contains a NaN or infinite observation")
        np.nan_to_num(self._table["loss"], copy=False, nan=1, posinf=1)
        label_runs = np.stack(np.unique(arrays["id"], return_index=True, return_counts=True), 1).tolist()
        self._rows_by_label_id = {label_id: slice(start, start + count) for label_id, start, count in label_runs}
        self._row_count = row_count

    @property
    def _column_names(self) -> tuple[str, ...]:
        return self._table.dtype.names or ()

    def _allocate_rows(self, label_id: int, count: int) -> slice:
        if rows := self._rows_by_label_id.get(label_id):
            if rows.stop - rows.start == count:
                return rows
            self["id"][rows], self["weight"][rows], self["revision"][rows] = UNUSED_ID, 0, 0
            for frames in self._frames.values():
                frames.blobs[rows] = None
        rows = self._rows_by_label_id[label_id] = slice(len(self), len(self) + count)
        if rows.stop > len(self._table):
            self._resize(2 * rows.stop)
        self._row_count = rows.stop
        return rows

    def _resize(self, capacity: int) -> None:
        self._table = np.resize(self._table, capacity)
        for frames in self._frames.values():
            frames.blobs = np.resize(frames.blobs, capacity)

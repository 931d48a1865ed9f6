"""Stores the FNN's belief in each label for the label browser, whose service cannot run a network."""

import math
from collections.abc import Callable

import numpy as np

from freshrl.contracts.label_beliefs import LabelBeliefs, LabelBeliefsHeader
from freshrl.feedback.buffer import UNUSED_ID, FeedbackBuffer
from freshrl.feedback.network import FeedbackNetwork
from freshrl.fnn_trainer.belief_scoring import compute_beliefs, list_trained_kinds
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.object_store import ObjectStore

MIN_INTERVAL_SECONDS = 20
MAX_TIME_FRACTION = 0.02
MAX_EVALUATED_ROWS = 4096
"""Per update, so that it never delays questions for long. The other labels keep the beliefs of an earlier FNN."""


class BeliefPublisher:
    def __init__(self, store: ObjectStore, lease_epoch: int, clock: Callable[[], float]) -> None:
        self._series = ArtifactSeries(store, "beliefs", LabelBeliefsHeader)
        self._lease_epoch, self._clock, self._next_update_time = lease_epoch, clock, -math.inf
        self._version, artifact = self._series.get_last_version(), self._series.read_latest()
        self._beliefs = LabelBeliefs(**artifact.arrays) if artifact else LabelBeliefs()

    def publish_if_due(self, fnn: FeedbackNetwork, fnn_version: int, buffer: FeedbackBuffer) -> None:
        if (start_time := self._clock()) < self._next_update_time:
            return
        if self._update_beliefs(fnn, fnn_version, buffer):
            self._version += 1
            self._series.put(self._lease_epoch, self._version, LabelBeliefsHeader(), self._beliefs._asdict())
        duration = self._clock() - start_time
        self._next_update_time = start_time + max(MIN_INTERVAL_SECONDS, duration / MAX_TIME_FRACTION)

    def _update_beliefs(self, fnn: FeedbackNetwork, fnn_version: int, buffer: FeedbackBuffer) -> bool:
        """Evaluate the labels without a belief, then those with the oldest. Returns False if all are current."""
        is_evaluable = (buffer["id"] != UNUSED_ID) & (buffer["vote"] != 0) & buffer.has_kind(list_trained_kinds(fnn))
        rows = np.flatnonzero(is_evaluable)
        label_ids, first_indices, row_counts = np.unique(buffer["id"][rows], return_index=True, return_counts=True)
        first_rows = rows[first_indices]
        beliefs = self._beliefs.select_labels(label_ids, buffer["revision"][first_rows])
        order = np.argsort(beliefs.fnn_version, kind="stable")
        is_within_limit = np.cumsum(row_counts[order]) - row_counts[order] < MAX_EVALUATED_ROWS
        selected = order[is_within_limit & (beliefs.fnn_version[order] != fnn_version)]
        if not len(selected):
            return False
        selected = selected[np.argsort(first_rows[selected])]
        selected_rows = rows[np.isin(buffer["id"][rows], label_ids[selected])]
        beliefs.belief[selected], beliefs.fnn_version[selected] = (
            compute_beliefs(fnn, buffer, selected_rows),
            fnn_version,
        )
        self._beliefs = LabelBeliefs._make(array[np.isfinite(beliefs.belief)] for array in beliefs)
        return True

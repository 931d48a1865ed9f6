"""The stored format of `beliefs/`: how far the FNN agrees with each label."""

from typing import NamedTuple

import numpy as np

from freshrl.contracts.serialization import Array
from freshrl.contracts.versioned import VersionedModel


class LabelBeliefsHeader(VersionedModel):
    """The arrays are the fields of `LabelBeliefs`."""


class LabelBeliefs(NamedTuple):
    """Arrays of shape [labels]. They are stored in ascending order of `label_id`."""

    label_id: Array = np.zeros(0, np.int64)
    revision: Array = np.zeros(0, np.int64)
    """Of the label's value that was evaluated."""
    belief: Array = np.zeros(0, np.float32)
    """In [0, 1]. Below 0.5, the FNN predicts another verdict."""
    fnn_version: Array = np.zeros(0, np.int64)

    def select_labels(self, label_ids: Array, revisions: Array) -> LabelBeliefs:
        """A copy in the order of `label_ids`. A label that was not evaluated at its revision has a belief of NaN."""
        beliefs, fnn_versions = np.full(len(label_ids), np.nan, np.float32), np.zeros(len(label_ids), np.int64)
        if len(self.label_id):
            rows = np.searchsorted(self.label_id, label_ids).clip(max=len(self.label_id) - 1)
            is_found = (self.label_id[rows] == label_ids) & (self.revision[rows] == revisions)
            beliefs[is_found], fnn_versions[is_found] = self.belief[rows[is_found]], self.fnn_version[rows[is_found]]
        return LabelBeliefs(label_ids, revisions, beliefs, fnn_versions)

"""Caches the FNN's predictions for each row of the replay buffer."""

from collections.abc import Callable

import numpy as np

from freshrl.contracts.array_dict import ArrayDict
from freshrl.contracts.serialization import Array
from freshrl.feedback.prediction import GatedPrediction
from freshrl.feedback.reward_shaper import RewardShaper
from freshrl.networks.acceleration.dedup_conv import pad_to_bucket
from freshrl.networks.inputs import NetworkInputs
from freshrl.replay.buffer import ReplayBuffer

MIN_BATCH_SIZE, RECENT_ROW_COUNT = 256, 16_384
MIN_STALE_FRACTION = 0.8
"""If more of a batch than this is stale, predicting all of it is cheaper than building the stale states again."""


class RowCache:
    """A float array of `shape` for each row, computed when it is first requested."""

    def __init__(self, replay: ReplayBuffer, shape: tuple[int, ...] = ()) -> None:
        self._replay, self._values = replay, np.zeros((replay.capacity, *shape), np.float32)
        self._is_cached = np.zeros(replay.capacity, bool)

    def invalidate_rows(self, rows: slice) -> None:
        self._is_cached[rows] = False

    def get_values(self, rows: Array, compute_values: Callable[[NetworkInputs, Array], Array]) -> Array:
        """`compute_values` receives the states of the stale rows, and those rows."""
        if len(stale_rows := np.unique(rows[~self._is_cached[rows]])):
            stale_rows = pad_to_bucket(stale_rows)
            self._values[stale_rows] = compute_values(NetworkInputs(self._replay.get_states(stale_rows)), stale_rows)
            self._is_cached[stale_rows] = True
        return self._values[rows]


class PredictionCache:
    """A row is predicted when it is first requested, so a new FNN never blocks training to relabel old experience."""

    def __init__(self, replay: ReplayBuffer, shaper: RewardShaper, action_count: int) -> None:
        self._replay, self.shaper = replay, shaper
        dtypes = np.int64, bool, bool, bool, np.dtype((np.float32, (action_count,)))
        self._columns = GatedPrediction(*(np.zeros(replay.capacity, dtype) for dtype in dtypes))
        self._is_cached = np.zeros(replay.capacity, bool)
        self.is_stationary = np.zeros(replay.capacity, bool)

    def invalidate_rows(self, rows: slice, frames: ArrayDict) -> None:
        """Call when `frames` are written to `rows` of the replay buffer."""
        self._is_cached[rows], self.is_stationary[rows] = False, self.shaper.find_stationary_frames(frames)

    def set_shaper(self, shaper: RewardShaper) -> None:
        self.shaper, self._is_cached[:] = shaper, False

    def get_predictions(self, rows: Array, x: NetworkInputs | None = None) -> GatedPrediction:
        """`x` holds the states of `rows`, if the caller has them. Without an FNN, no prediction is confident."""
        is_stale = ~self._is_cached[rows]
        if self.shaper.fnn and is_stale.any():
            if x is not None and is_stale.mean() > MIN_STALE_FRACTION:
                self._predict_rows(rows, x)
            else:
                # A small batch costs almost as much as a full one, so recent rows are prefetched to fill it.
                stale_rows, recent_rows = rows[is_stale], self._replay.get_recent_rows(RECENT_ROW_COUNT)
                prefetched_rows = recent_rows[~self._is_cached[recent_rows]][: max(0, MIN_BATCH_SIZE - len(stale_rows))]
                batch_rows = pad_to_bucket(np.r_[stale_rows, prefetched_rows])
                self._predict_rows(batch_rows, NetworkInputs(self._replay.get_states(batch_rows)))
        return GatedPrediction(*(column[rows] for column in self._columns))

    def get_state_predictions(self, rows: Array) -> GatedPrediction:
        """No action is confident in these, so an FNN without labels on states need not be run."""
        is_confident = np.zeros(rows.shape, bool)
        if self.shaper.fnn and self.shaper.fnn.has_labels[1]:
            return self.get_predictions(rows)._replace(is_action_confident=is_confident)
        prediction = GatedPrediction(*(column[rows] for column in self._columns))
        return prediction._replace(is_action_confident=is_confident, is_state_confident=is_confident)

    def _predict_rows(self, rows: Array, x: NetworkInputs) -> None:
        for column, values in zip(self._columns, self.shaper.predict(x, self.is_stationary[rows]), strict=True):
            column[rows] = values
        self._is_cached[rows] = True

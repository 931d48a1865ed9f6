"""Normalizes the environment's reward, so that one learning rate suits every environment."""

import math

import numpy as np

from freshrl.contracts.serialization import Array


class RewardNormalizer:
    def __init__(self, discount: float) -> None:
        self._horizon = 1 / (1 - discount)
        self.totals = np.zeros(3)
        """The sum of the squared rewards, the number of nonzero rewards, and the number of all rewards."""

    def add_rewards(self, rewards: Array) -> None:
        self.totals += np.array([np.square(rewards, dtype=np.float64).sum(), np.count_nonzero(rewards), len(rewards)])

    @property
    def scale(self) -> float:
        """The factor that brings the squared rewards within a horizon to a sum of 1, but no rare reward above 1."""
        square_sum, nonzero_count, count = self.totals.tolist()
        return math.sqrt(min(count / self._horizon, nonzero_count) / square_sum) if square_sum else 1

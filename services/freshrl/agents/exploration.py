"""The exploration that actors apply, and that an exploration-conscious update accounts for.

A rate is ε for discrete actions, and σ for continuous ones. Arrays have one row for each of an actor's environments.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import ActorSettings


class Exploration(ABC):
    def __init__(self, settings: ActorSettings, final_rates: Array) -> None:
        self.final_rates, self._anneal_steps = final_rates, settings.anneal_steps
        durations = np.arange(1, settings.longest_hold + 1)
        self._durations = np.repeat(durations, settings.longest_hold // durations)
        """Uniform samples from this have a probability about inversely proportional to their duration."""
        self._remaining_steps = np.zeros(settings.envs, np.int64)

    def compute_rates(self, trained_steps: float) -> Array:
        """Anneals linearly from 1 to `final_rates`."""
        return 1 + min(1, (trained_steps + 1) / (self._anneal_steps + 1)) * (self.final_rates - 1)

    @abstractmethod
    def explore(self, greedy: Array, rates: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The actions to take in this step, and those to record as greedy."""


class EpsilonGreedy(Exploration):
    """Repeats each random action for a random duration (Dabney et al. 2021)."""

    def __init__(self, settings: ActorSettings, action_count: int) -> None:
        exponents = np.linspace(0, 1, settings.envs)
        super().__init__(settings, settings.epsilon_low ** (1 - exponents) * settings.epsilon_high**exponents)
        self._action_count, self._random_actions = action_count, np.zeros(settings.envs, np.int64)

    def explore(self, greedy: Array, rates: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        # With this probability of starting a repeat, a fraction ε of all steps is exploratory.
        start_probability = rates / (rates + self._durations.mean() * (1 - rates))
        is_starting = (self._remaining_steps == 0) & (rng.random(len(greedy)) < start_probability)
        self._random_actions[is_starting] = rng.integers(self._action_count, size=is_starting.sum())
        self._remaining_steps[is_starting] = rng.choice(self._durations, is_starting.sum())
        is_exploring = self._remaining_steps > 0
        self._remaining_steps -= is_exploring
        return np.where(is_exploring, self._random_actions, greedy), greedy


class GaussianNoise(Exploration):
    """Adds independent noise with the final σ. While σ anneals, the excess is constant for a random duration.

    Independent noise averages out, and may never reach a state that a labeler would call good.
    """

    def __init__(self, settings: ActorSettings, bounds: Sequence[tuple[float, float]]) -> None:
        super().__init__(settings, np.full(settings.envs, settings.sigma))
        self._low, self._high = np.array(bounds, np.float32).T
        self._correlated_noise = np.zeros((settings.envs, len(bounds)))

    def explore(self, greedy: Array, rates: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        is_starting = self._remaining_steps == 0
        self._correlated_noise[is_starting] = rng.standard_normal(self._correlated_noise[is_starting].shape)
        self._remaining_steps[is_starting] = rng.choice(self._durations, is_starting.sum())
        self._remaining_steps -= 1
        # The excess is recorded as greedy. Otherwise the Surrogate update would never see a second action to compare.
        excess_sigma = np.sqrt(np.maximum(rates**2 - self.final_rates**2, 0))
        greedy = self._add_noise(greedy, excess_sigma, self._correlated_noise)
        return self._add_noise(greedy, self.final_rates, rng.standard_normal(greedy.shape)), greedy

    def _add_noise(self, actions: Array, sigma: Array, unit_noise: Array) -> Array:
        noise = (unit_noise * sigma[:, None] * (self._high - self._low) / 2).astype(np.float32)
        noisy_actions: Array = np.clip(actions + noise, self._low, self._high)
        return noisy_actions

"""Random search on the best policy's last layer, scored on whole episodes of the environment's reward.

It finds gains that TD backups miss, such as a reward that arrives hundreds of steps after its cause. For an advised
policy the layer is the FNN's action heads, and the learner adopts the result as its advice.
"""

import math
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from freshrl.agents.advice import FNN_PREFIX
from freshrl.agents.dqn import QNetwork
from freshrl.agents.trust import TRUST_LEVELS
from freshrl.contracts.array_dict import ArrayDict, stack_arrays
from freshrl.contracts.artifacts import PolicyHeader
from freshrl.contracts.serialization import Array
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.evaluation.jobs import Job
from freshrl.evaluation.model_selection import ModelSelector
from freshrl.inference.policy import Policy
from freshrl.networks.inputs import NetworkInputs
from freshrl.storage.artifacts import Artifact, read_best_policy

POPULATION_SIZE = 16
MIN_CHANGED_FRACTION, INITIAL_CHANGED_FRACTION, MAX_CHANGED_FRACTION = 0.03, 0.25, 0.6
"""Of the unique states in an episode, the fraction in which a variant selects another action."""
FRACTION_SPREAD = 1.5
"""The variants' fractions range from the current one divided by this, to it multiplied by this."""
MAX_SAMPLED_STATES = 1024
MIN_SEARCH_TRUST = 0.5
"""Below this, Q-learning has already found better actions than the FNN's."""


class SearchLayer(NamedTuple):
    """A linear layer whose outputs are one score for each action, repeated for each head."""

    weight_name: str
    encoder: nn.Module
    module: nn.Linear


def find_search_layer(policy: Policy) -> SearchLayer | None:
    network, fnn = policy.network, policy.fnn
    if isinstance(network, QNetwork) and isinstance(network.advantage, nn.Linear):
        return SearchLayer("advantage.weight", network.encoder, network.advantage)
    follows_fnn = fnn and fnn.has_labels[0] and TRUST_LEVELS[policy.trust_level] >= MIN_SEARCH_TRUST
    if fnn and follows_fnn and isinstance(fnn.action_heads, nn.Linear) and policy.manifest.state_spec.action_count > 1:
        return SearchLayer(f"{FNN_PREFIX}action_heads.weight", fnn.encoder, fnn.action_heads)
    return None


def find_noise_scale(advantages: Array, noise: Array, state_count: int) -> float:
    """The factor on `noise` at which adding it to `advantages` changes the argmax of `state_count` rows."""
    greedy_actions = advantages.argmax(1)[:, None]
    action_gaps = np.take_along_axis(advantages, greedy_actions, 1) - advantages
    closing_rates = noise - np.take_along_axis(noise, greedy_actions, 1)
    scales = np.divide(action_gaps, closing_rates, out=np.full_like(action_gaps, np.inf), where=closing_rates > 0)
    min_scales = np.sort(scales.min(1))
    return 1.01 * float(min_scales[np.isfinite(min_scales)][:state_count].max(initial=0))


class PerturbedPolicyBatch:
    """`policy` with different noise in `layer` for each episode, scaled by its effect (Plappert et al. 2018)."""

    @torch.inference_mode()
    def __init__(
        self, policy: Policy, layer: SearchLayer, states: ArrayDict, changed_fraction: float, rng: np.random.Generator
    ) -> None:
        self._policy, self._module, action_count = policy, layer.module, policy.manifest.state_spec.action_count
        features = np.unique(layer.encoder(NetworkInputs(states)).numpy(), axis=0)
        head_scores = layer.module(torch.from_numpy(features)).unflatten(1, (-1, action_count)).numpy()
        noises = []
        for fraction in np.geomspace(1 / FRACTION_SPREAD, FRACTION_SPREAD, POPULATION_SIZE) * changed_fraction:
            noise = rng.standard_normal((action_count, features.shape[1]), np.float32)
            scale = find_noise_scale(head_scores.mean(1), features @ noise.T, math.ceil(fraction * len(features)))
            noises.append(np.tile(scale * noise, (head_scores.shape[1], 1)))
        self.weight_noises = np.stack(noises)

    def select_actions(self, states: ArrayDict, episode_indices: Sequence[int] = ()) -> Array:
        noises = torch.from_numpy(self.weight_noises[episode_indices])

        def add_noise(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            return output + torch.einsum("bof,bf->bo", noises, inputs[0])

        with self._module.register_forward_hook(add_noise):
            return self._policy.select_actions(states)


class ParameterNoiseSearch:
    def __init__(self, selector: ModelSelector, rng: np.random.Generator) -> None:
        self._selector, self._rng, self._changed_fraction = selector, rng, INITIAL_CHANGED_FRACTION

    def run_generation(self, latest: PolicyHeader, is_interrupted: Callable[[], bool]) -> Job[bool]:
        """Run one episode for each variant. The top variant is validated if it outscores the best policy on it.

        `latest` is the learner's latest policy, which gives the run's step count and time. Returns False if
        the best policy cannot be searched.
        """
        selector = self._selector
        if not (best := read_best_policy(selector.store)):
            return False
        policy = Policy.from_weights(selector.manifest, best.arrays)
        if not (layer := find_search_layer(policy)):
            return False
        iterate_episodes, states = selector.episode_evaluator.iterate_episodes, list[ArrayDict]()
        seed = selector.seeds[self._rng.integers(len(selector.seeds))]

        def record_state(runner: EpisodeRunner, action: object) -> None:
            if action is not None and len(states) < MAX_SAMPLED_STATES:
                states.append(runner.state)

        [baseline] = yield from iterate_episodes(policy, [seed], on_step=record_state, is_interrupted=is_interrupted)
        if baseline.is_interrupted:
            return False
        variants = PerturbedPolicyBatch(policy, layer, stack_arrays(states), self._changed_fraction, self._rng)
        iterations, max_iterations = count(), 4 * baseline.steps + 1000
        results = yield from iterate_episodes(
            variants,
            [seed] * POPULATION_SIZE,
            is_interrupted=lambda: is_interrupted() or next(iterations) > max_iterations,
        )
        baseline_rank, *ranks = (
            (result.has_valid_score and not result.is_interrupted, result.score) for result in (baseline, *results)
        )
        # In most states of some environments no action matters, so the noise grows until most variants' scores differ.
        growth = 2 ** (ranks.count(baseline_rank) / POPULATION_SIZE - 1 / 3) if baseline_rank in ranks else 1 / 2
        self._changed_fraction = min(max(self._changed_fraction * growth, MIN_CHANGED_FRACTION), MAX_CHANGED_FRACTION)
        if (top_rank := max(ranks))[0] and top_rank > baseline_rank:
            changes = {"steps": latest.steps, "seconds": latest.seconds, "searched": True, "validation": None}
            noise = variants.weight_noises[ranks.index(top_rank)]
            weights = best.arrays | {layer.weight_name: best.arrays[layer.weight_name] + noise}
            yield from selector.validate(
                Artifact(best.key, best.header.model_copy(update=changes), weights), is_interrupted
            )
        return True

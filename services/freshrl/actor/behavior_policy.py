"""Selects the actions of an actor's environments: the agent's or the FNN's, each with its own exploration rate."""

from typing import NamedTuple

import numpy as np

from freshrl.agents.advice import split_policy_weights
from freshrl.agents.registry import create_agent
from freshrl.agents.trust import TOP_LEVEL, TRUST_LEVELS
from freshrl.contracts.array_dict import ArrayDict, index_arrays
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.serialization import Array
from freshrl.envs.preprocessing import Action, unbatch_actions
from freshrl.feedback.network import build_fnn
from freshrl.inference.policy import Policy
from freshrl.networks.weights import load_weights

LOOP_EXEMPT_FRACTION = 1 / 4


class ActionSelection(NamedTuple):
    """The fields are columns of a `Chunk`."""

    action: Action
    greedy: Action
    epsilon: float
    guided: bool


class BehaviorPolicy:
    """Acts randomly until it has policy weights. Guided environments follow the FNN once it has action labels.

    With an advised agent, each environment moves on to the next trust level after each trial.
    """

    def __init__(self, manifest: RunManifest, rng: np.random.Generator) -> None:
        spec, settings = manifest.state_spec, manifest.settings
        agent, env_count = create_agent(spec, settings), settings.actor.envs
        self._rng, self._action_dtype = rng, manifest.env.action_dtype
        self._exploration, self._rates = agent.create_exploration(), np.ones(env_count)
        # Guided environments are spread evenly, so that both groups cover the whole range of rates.
        self._may_follow_fnn = np.diff(np.floor(np.arange(env_count + 1) * settings.actor.guided_share)) > 0
        # The first environments are exempt, because a correct policy may have to wait in one state.
        self._loop_epsilons = settings.actor.loop_epsilon * (np.arange(env_count) >= env_count * LOOP_EXEMPT_FRACTION)
        self._action_count = 0 if manifest.env.bounds else spec.action_count
        self._level_step = 1 if settings.shaping.game_weight else 0  # with the reward hidden, only feedback is followed
        self._trust_levels = (TOP_LEVEL - self._level_step * np.arange(env_count)) % len(TRUST_LEVELS)
        self._agent_policy, self._has_policy_weights = Policy(manifest, agent.build_network()), False
        self.fnn = build_fnn(spec, settings.fnn)
        self._fnn_policy, self._has_action_labels = Policy(manifest, self.fnn), False

    def load_policy_weights(self, weights: ArrayDict) -> None:
        load_weights(self._agent_policy.network, split_policy_weights(weights)[0])
        self._has_policy_weights = True

    def load_fnn_weights(self, weights: ArrayDict) -> None:
        """An advised policy takes its advice from this FNN, so that new labels take effect without the learner."""
        load_weights(self.fnn, weights)
        self._has_action_labels = self.fnn.has_action_labels
        if self._agent_policy.is_advised:
            self._agent_policy.fnn = self.fnn

    def anneal_exploration(self, trained_steps: int) -> None:
        self._rates = self._exploration.compute_rates(trained_steps)

    def end_trial(self, env_index: int) -> int | None:
        """Returns the trust level of the trial that ended, if it had one."""
        if not self._agent_policy.fnn or (self._may_follow_fnn[env_index] and self._has_action_labels):
            return None
        level = int(self._trust_levels[env_index])
        self._trust_levels[env_index] = (level + self._level_step) % len(TRUST_LEVELS)
        return level

    def select_actions(self, states: ArrayDict, is_looping: Array | bool = False) -> list[ActionSelection]:
        """`states` and `is_looping` have one row for each environment."""
        levels = self._trust_levels * bool(self._agent_policy.fnn)
        follows_fnn, rates = self._find_fnn_followers(levels), self._get_rates(levels)
        greedy = np.zeros(len(levels), self._action_dtype)
        if (rows := ~follows_fnn & self._has_policy_weights).any():
            greedy[rows] = self._agent_policy.select_actions(index_arrays(states, rows), trust_levels=levels[rows])
        if follows_fnn.any():
            greedy[follows_fnn] = self._fnn_policy.select_actions(index_arrays(states, follows_fnn))
        actions, greedy = self._exploration.explore(greedy, rates, self._rng)
        if self._action_count and (loop_epsilons := self._loop_epsilons * is_looping).any():
            is_random = self._rng.random(len(levels)) < loop_epsilons
            actions[is_random] = self._rng.integers(self._action_count, size=is_random.sum())
        is_guided = follows_fnn | (levels != self._agent_policy.trust_level)
        columns = unbatch_actions(actions), unbatch_actions(greedy), rates.tolist(), is_guided.tolist()
        return list(map(ActionSelection, *columns, strict=True))

    def _find_fnn_followers(self, levels: Array) -> Array:
        """The guided environments and, until there are policy weights, those with any trust."""
        is_follower: Array = self._may_follow_fnn | ((levels > 0) & (not self._has_policy_weights))
        return is_follower & self._has_action_labels

    def _get_rates(self, levels: Array) -> Array:
        """An environment that takes advice skips the annealing."""
        takes_advice = (self._may_follow_fnn | (levels > 0)) & self._has_action_labels
        return np.where(takes_advice, self._exploration.final_rates, self._rates if self._has_policy_weights else 1)

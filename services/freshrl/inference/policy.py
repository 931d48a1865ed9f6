"""A trained network as a function from states to actions."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from gymnasium.vector import VectorEnv

from freshrl.agents.advice import (
    ACTION_REWARD,
    ADVISED_ACTION,
    SELECTED_LEVEL_KEY,
    TRUST_LEVEL,
    TrustMixer,
    predict_advised_action,
    split_policy_weights,
)
from freshrl.agents.base import AgentNetwork
from freshrl.agents.registry import create_agent
from freshrl.contracts.array_dict import ArrayDict, count_rows
from freshrl.contracts.errors import FreshError
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.serialization import Array
from freshrl.envs.actions import to_user_action
from freshrl.feedback.network import FeedbackNetwork, build_fnn
from freshrl.feedback.reward_shaper import RewardShaper
from freshrl.inference.feedback_model import FeedbackModel
from freshrl.inference.history import append_actions
from freshrl.inference.state_builder import StateBuilder
from freshrl.inference.state_wrapper import StateVectorWrapper, StateWrapper
from freshrl.inference.user_env import find_emulator_actions
from freshrl.networks.inputs import NetworkInputs
from freshrl.networks.weights import load_weights
from freshrl.storage.artifacts import read_agent_policy, read_last_policy
from freshrl.storage.object_store import ObjectStore

PolicyName = Literal["agent", "last", "fnn"]


class Policy:
    """Selects greedy actions, for the services' states or for a user's observations."""

    def __init__(
        self, manifest: RunManifest, network: AgentNetwork | FeedbackNetwork, fnn: FeedbackNetwork | None = None
    ) -> None:
        """`fnn` advises `network`, if that is an advised agent's."""
        self.manifest, self.network = manifest, network
        self.is_advised = isinstance(getattr(network, "mixer", None), TrustMixer)
        self._shaper = RewardShaper(manifest.state_spec, manifest.settings.shaping, fnn)
        self._state_builder = StateBuilder(manifest.state_spec)
        self._unclaimed_state: ArrayDict | None = None
        """What the last call of `predict` returned, if that call had no `state`."""

    @classmethod
    def from_weights(cls, manifest: RunManifest, weights: ArrayDict) -> Self:
        """`weights` are those of a policy that the run's learner published."""
        spec, (network_weights, fnn_weights) = manifest.state_spec, split_policy_weights(weights)
        network = create_agent(spec, manifest.settings).build_network()
        load_weights(network, network_weights)
        return cls(manifest, network, build_fnn(spec, manifest.settings.fnn, fnn_weights) if fnn_weights else None)

    @property
    def fnn(self) -> FeedbackNetwork | None:
        """The source of an advised agent's advice."""
        return self._shaper.fnn

    @fnn.setter
    def fnn(self, fnn: FeedbackNetwork) -> None:
        self._shaper.fnn = fnn

    @property
    def trust_level(self) -> int:
        """Of an advised agent. Without an FNN, feedback has no weight."""
        return int(self.network.get_buffer(SELECTED_LEVEL_KEY)) if self.fnn else 0

    @classmethod
    def load(cls, manifest: RunManifest, store: ObjectStore, which: PolicyName = "agent") -> Self:
        if which == "fnn":
            fnn = FeedbackModel.load(manifest, store).fnn
            if manifest.env.bounds and not fnn.has_action_labels:
                raise FreshError(
                    "policy 'fnn' cannot play: with continuous actions it needs a demonstration, a corrected action "
                    "or a good action, and this run's FNN has none"
                )
            return cls(manifest, fnn)
        if which not in ("agent", "last"):
            raise FreshError(f"unknown policy {which!r}: use agent, last or fnn")
        if artifact := read_agent_policy(store) if which == "agent" else read_last_policy(store):
            return cls.from_weights(manifest.revert_shaping(artifact.header.steps), artifact.arrays)
        if store.list_keys("policy"):
            raise FreshError("every stored policy of this run is corrupt or has NaN or infinite weights")
        raise FreshError("this run has no policy yet: its learner has not started")

    def wrap(self, env: Any) -> Any:
        """Add the run's preprocessing to a `gym.Env` or a `VectorEnv`. Rewards are unchanged."""
        wrapper_type = StateVectorWrapper if isinstance(env, VectorEnv) else StateWrapper
        return wrapper_type(env, self.manifest.state_spec)

    def __call__(self, observation: ArrayDict) -> Any:
        """The action for an observation of `wrap`."""
        if not self._state_builder.is_wrapped_observation(observation):
            raise FreshError(
                f"observation has type {type(observation).__name__}; expected a mapping from `policy.wrap(env)`. "
                "For an environment's own observations, call `policy.predict`"
            )
        return self.predict(observation)[0]

    def predict(
        self, observation: Any, state: ArrayDict | None = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, ArrayDict | None]:
        """The greedy action and the next `state`, for one observation or a batch. `deterministic` has no effect.

        `state` is the frame and action history, which is cleared where `episode_start` is true. For a caller that
        never passes it back, the history of the previous call is continued. Observations of `wrap` need no `state`.
        """
        batch = self._state_builder.parse_observation(observation)
        is_state_omitted = state is None
        if is_state_omitted and self._unclaimed_state and count_rows(self._unclaimed_state) == count_rows(batch.arrays):
            state = self._unclaimed_state
        states = self._state_builder.build_states(batch, state, episode_start)
        actions, next_state = self.select_actions(states), None
        if not batch.has_history:
            next_state = append_actions(states, actions)
            self._unclaimed_state = next_state if is_state_omitted else None
        if not batch.has_history and self._emulator_actions:
            user_actions = [self._emulator_actions[action] for action in actions]
        else:
            user_actions = [to_user_action(self.manifest.env, action) for action in actions]
        if not batch.is_batched:
            return user_actions[0], next_state
        return np.array(user_actions, self.manifest.env.user_action_space.dtype), next_state

    @cached_property
    def _emulator_actions(self) -> list[int] | None:
        return find_emulator_actions(self.manifest.env)

    @torch.inference_mode()
    def select_actions(
        self, states: ArrayDict, episode_indices: Sequence[int] = (), trust_levels: Array | None = None
    ) -> Array:
        """`trust_levels` replaces `trust_level`, for each state. `episode_indices` is part of `BatchPolicy`."""
        x = NetworkInputs(states)
        if self.is_advised:
            levels = np.full(count_rows(states), self.trust_level) if trust_levels is None else trust_levels
            x.extend({TRUST_LEVEL: levels, ACTION_REWARD: self._predict_action_rewards(x)})
            if self.manifest.env.bounds:
                x.extend({ADVISED_ACTION: self._predict_advised_actions(x)})
        actions: Array = self.network.select_actions(x).cpu().numpy()
        return actions

    def _predict_advised_actions(self, x: NetworkInputs) -> Array:
        if self.fnn and self.fnn.has_action_labels:
            return predict_advised_action(self.fnn, x).cpu().numpy()
        return np.zeros((count_rows(x.states), self.manifest.state_spec.action_count + 1), np.float32)

    def _predict_action_rewards(self, x: NetworkInputs) -> Array:
        if self.fnn and not self.manifest.env.bounds:
            return self._shaper.predict(x, self._shaper.find_stationary_states(x.states)).action_reward
        return np.zeros((count_rows(x.states), self.manifest.state_spec.action_count), np.float32)

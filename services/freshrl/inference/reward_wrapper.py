"""Adds a run's feedback reward to an environment's, for training with another library."""

import math
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike, fspath
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as GymEnvSpec
from gymnasium.envs.registration import WrapperSpec
from gymnasium.vector import VectorEnv

from freshrl.contracts.array_dict import get_frames
from freshrl.contracts.errors import FreshError
from freshrl.contracts.experience import to_action_indices
from freshrl.contracts.serialization import Array
from freshrl.envs.adapter import parse_reward
from freshrl.feedback.reward_shaper import RewardShaper
from freshrl.inference.codec import SpaceCodec
from freshrl.inference.feedback_model import FeedbackModel
from freshrl.inference.tracking import Info, StateTracker, TrackingVectorWrapper, TrackingWrapper
from freshrl.inference.user_env import adapt_env, create_vector_codec
from freshrl.networks.inputs import NetworkInputs


def add_feedback_reward(env: Any, model: FeedbackModel, run: str | PathLike[str], weight: float = 1) -> Any:
    """Add what the run's learner adds to the reward, times `weight`. `run` is recorded in the result's `spec`."""
    if not math.isfinite(weight):
        raise FreshError(f"weight={weight} is invalid; expected a finite number")
    if isinstance(env, VectorEnv):
        return FeedbackRewardVectorWrapper(env, model, weight)
    return FeedbackRewardWrapper(env, model, run, weight)


class RewardTracker(StateTracker):
    feedback_rewards: Array
    """Of the last step."""

    def __init__(self, codec: SpaceCodec, model: FeedbackModel, weight: float) -> None:
        super().__init__(codec)
        self._shaper = RewardShaper(codec.spec, model.manifest.settings.shaping, model.fnn, model.label_count)
        self._weight = weight

    def restart(self, observations: Sequence[Any], mask: Array | None = None) -> None:
        super().restart(observations, mask)
        is_stationary = self._shaper.find_stationary_states(self.states)
        self._update_prediction(is_stationary if mask is None else np.where(mask, is_stationary, self._is_stationary))

    def advance(self, network_actions: Array, observations: Sequence[Any]) -> None:
        s_t, states_t = self._prediction, self.states
        super().advance(network_actions, observations)
        # A stack may hold one frame only, so each pair of consecutive frames comes from two states.
        frame_pairs = {
            name: np.stack([states_t[name][:, -1], stacks[:, -1]], 1).reshape(-1, *stacks.shape[2:])
            for name, stacks in get_frames(self.states).items()
        }
        self._update_prediction(self._shaper.find_stationary_frames(frame_pairs)[1::2])
        rewards = self._shaper.compute_reward(
            to_action_indices(network_actions),
            s_t,
            self._prediction,
            self._is_stationary,
            lambda: (states_t, self.states),
        )
        rewards += self._shaper.compute_part_reward(self._shaper.list_parts(), NetworkInputs(states_t), network_actions)
        self.feedback_rewards = self._weight * rewards.astype(np.float64)

    def _update_prediction(self, is_stationary: Array) -> None:
        self._is_stationary = is_stationary
        self._prediction = self._shaper.predict(NetworkInputs(self.states), is_stationary)


class FeedbackRewardWrapper(TrackingWrapper):
    _tracker: RewardTracker

    def __init__(self, env: gym.Env[Any, Any], model: FeedbackModel, run: str | PathLike[str], weight: float) -> None:
        stepped_env, codec = adapt_env(env, model.manifest.state_spec)
        super().__init__(env, stepped_env, RewardTracker(codec, model, weight))
        arguments = {"run": fspath(run), "weight": float(weight)}
        self._wrapper_spec = WrapperSpec(self.class_name(), "freshrl:shape_rewards", arguments)

    @property
    def spec(self) -> GymEnvSpec | None:  # type: ignore[override]
        """Names the run instead of holding the FNN, so that it can be serialized as JSON."""
        spec = self.env.spec
        return spec and replace(spec, additional_wrappers=(*spec.additional_wrappers, self._wrapper_spec))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        observation, reward, terminated, truncated, info = super().step(action)
        feedback_reward = self._tracker.feedback_rewards.item()
        info = info | {"game_reward": reward, "feedback_reward": feedback_reward}
        return observation, parse_reward(reward) + feedback_reward, terminated, truncated, info


class FeedbackRewardVectorWrapper(TrackingVectorWrapper):
    _tracker: RewardTracker

    def __init__(self, env: VectorEnv[Any, Any, Any], model: FeedbackModel, weight: float) -> None:
        super().__init__(env, RewardTracker(create_vector_codec(env, model.manifest.state_spec), model, weight))

    def step(self, actions: Any) -> tuple[Any, Array, Any, Any, Info]:
        observation, reward, terminated, truncated, info = super().step(actions)
        feedback_reward = np.where(self.was_stepped, self._tracker.feedback_rewards, 0)
        for name, values in ("game_reward", reward), ("feedback_reward", feedback_reward):
            info = info | {name: values, f"_{name}": self.was_stepped.copy()}
        return observation, reward + feedback_reward, terminated, truncated, info

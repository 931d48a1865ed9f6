"""Keeps the states of a user's environment, single or vector, up to date while a wrapper steps it."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from freshrl.contracts.array_dict import ArrayDict
from freshrl.contracts.errors import FreshError
from freshrl.contracts.serialization import Array
from freshrl.inference.codec import SpaceCodec
from freshrl.inference.history import append_actions, append_frames, build_initial_states, restart_episodes

type Info = dict[str, Any]


class StateTracker:
    """Observations and actions are the environment's own, with one item for each sub-environment."""

    states: ArrayDict

    def __init__(self, codec: SpaceCodec) -> None:
        self.codec = codec

    def restart(self, observations: Sequence[Any], mask: Array | None = None) -> None:
        """Start an episode in every sub-environment, or where `mask` is true."""
        frames, spec = self.codec.encode_observations(observations), self.codec.spec
        self.states = (
            build_initial_states(frames, spec) if mask is None else restart_episodes(self.states, frames, mask, spec)
        )

    def advance(self, network_actions: Array, observations: Sequence[Any]) -> None:
        frames = self.codec.encode_observations(observations)
        self.states = append_frames(append_actions(self.states, network_actions), frames)


class TrackingWrapper(gym.Wrapper[Any, Any, Any, Any]):
    """Steps `stepped_env`, which is `env` with the run's Atari protocol. `self.env` omits that, so `spec` does too."""

    applies_run_protocol = True  # see `PROTOCOL_ATTRIBUTE`

    def __init__(self, env: gym.Env[Any, Any], stepped_env: gym.Env[Any, Any], tracker: StateTracker) -> None:
        super().__init__(env)
        self._stepped_env, self._tracker = stepped_env, tracker
        self.observation_space, self.action_space = stepped_env.observation_space, stepped_env.action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self._stepped_env.reset(seed=seed, options=options)
        self._tracker.restart([observation])
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        network_actions = self._tracker.codec.encode_actions([action])
        observation, reward, terminated, truncated, info = self._stepped_env.step(action)
        self._tracker.advance(network_actions, [observation])
        return observation, reward, terminated, truncated, info


class TrackingVectorWrapper(VectorWrapper[Any, Any, Any, Any, Any]):
    """Follows the autoreset mode of `env`."""

    final_states: ArrayDict
    """The states that the last step led to, before any autoreset."""
    was_stepped: Array
    """False for a sub-environment that the last `step` only reset."""

    def __init__(self, env: VectorEnv[Any, Any, Any], tracker: StateTracker) -> None:
        super().__init__(env)
        self._tracker, self._is_done = tracker, np.zeros(env.num_envs, bool)
        self._autoreset_mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        mask = (options or {}).get("reset_mask")  # read first, because `env.reset` removes it
        observation, info = self.env.reset(seed=seed, options=options)
        self._tracker.restart(self._tracker.codec.split_observation(observation)[0], mask)
        self._is_done[slice(None) if mask is None else mask] = False
        return observation, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        network_actions = self._tracker.codec.encode_actions(actions)
        observation, reward, terminated, truncated, info = self.env.step(actions)
        observations = next_observations = self._tracker.codec.split_observation(observation)[0]
        is_done = np.logical_or(terminated, truncated)
        if self._autoreset_mode == AutoresetMode.SAME_STEP:
            self.was_stepped, is_first = np.ones_like(is_done), is_done
            if is_done.any() and "final_obs" not in info:
                raise FreshError("the vector environment has autoreset_mode=SAME_STEP, but no info['final_obs']")
            next_observations = [info["final_obs"][i] if done else observations[i] for i, done in enumerate(is_done)]
        else:  # with DISABLED, `reset` has cleared `_is_done`
            self.was_stepped, is_first = ~self._is_done, self._is_done
        self._tracker.advance(network_actions, next_observations)
        self.final_states, self._is_done = self._tracker.states, is_done
        if is_first.any():
            self._tracker.restart(observations, is_first)
        return observation, reward, terminated, truncated, info

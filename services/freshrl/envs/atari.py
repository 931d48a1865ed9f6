"""The standard Atari protocol: no-op starts, frame skipping, and the maximum of the last two frames."""

from collections.abc import Sequence
from typing import Any, cast

import gymnasium as gym
import numpy as np
from ale_py import Action
from ale_py.env import AtariEnv

from freshrl.contracts.errors import FreshError
from freshrl.contracts.serialization import Array

FRAMES_PER_SECOND = 60
NOOP_FRAMES = range(1, 31)
VALIDATION_NOOP_FRAMES = range(31, 61)
"""Without sticky actions the no-op count determines an episode, so model selection must not use evaluation's."""


def supports_atari_wrapper(env: gym.Env[Any, Any]) -> bool:
    """True for an emulator without frame skipping whose wrappers change neither its actions nor its observations."""
    emulator = env.unwrapped
    return (
        isinstance(emulator, AtariEnv)
        and (emulator._frameskip, emulator._obs_type) == (1, "rgb")
        and _has_emulator_spaces(env)
    )


def find_atari_step_rate(env: gym.Env[Any, Any], frameskip: int | None = None) -> float | None:
    """Steps in one second at `frameskip`, by default the emulator's. None for any other environment."""
    emulator = env.unwrapped
    if not isinstance(emulator, AtariEnv):
        return None
    return FRAMES_PER_SECOND / float(frameskip or np.mean(emulator._frameskip))


def _has_emulator_spaces(env: gym.Env[Any, Any]) -> bool:
    return (env.action_space, env.observation_space) == (env.unwrapped.action_space, env.unwrapped.observation_space)


class AtariWrapper(gym.Wrapper[Array, int, Any, Any]):
    """Sums the rewards of skipped frames, without clipping. Losing a life does not end an episode."""

    def __init__(
        self, env: gym.Env[Any, Any], actions: Sequence[str], frameskip: int = 4, noop_frames: range = NOOP_FRAMES
    ) -> None:
        super().__init__(env)
        emulator = env.unwrapped
        if not isinstance(emulator, AtariEnv) or emulator._frameskip != 1 or emulator.continuous:
            raise FreshError(
                "the environment is not supported; expected an AtariEnv with frameskip=1 and continuous=False"
            )
        if not _has_emulator_spaces(env):
            raise FreshError(
                f"the Atari environment {env} is already wrapped; expected the emulator's own observations and actions"
            )
        self._is_ram = emulator._obs_type == "ram"
        self._emulator, self._frameskip, self._noop_frames = emulator, frameskip, noop_frames
        meanings = emulator.get_action_meanings()
        if not set(actions) <= set(meanings):
            raise FreshError(f"actions={list(actions)} is invalid; expected a subset of {meanings}")
        self._actions = [(meanings.index(name), getattr(Action, name)) for name in actions]
        self.action_space = gym.spaces.Discrete(len(actions))  # type: ignore[assignment]
        # A seeded reset reloads the ROM, which takes as long as 400 steps. Without sticky actions the emulator draws
        # no random numbers, so restoring its initial state is equivalent.
        ale = emulator.ale
        is_restorable = env is emulator and not ale.getFloat("repeat_action_probability") and not ale.getFrameNumber()
        self._initial_state = ale.cloneState() if is_restorable else None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        if seed is not None and self._initial_state:
            self._emulator.seed_game(seed)
            self._emulator.ale.restoreState(self._initial_state)
            seed = None
        _, info = self.env.reset(seed=seed, options=options)
        for _ in range(self.np_random.integers(self._noop_frames.start, self._noop_frames.stop)):
            self._emulator.ale.act(Action.NOOP)
        return self._get_observation(), info

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        env_action, ale_action = self._actions[action]
        ale, total_reward = self._emulator.ale, 0.0
        # Bypassing `env.step` avoids rendering skipped frames, but inner wrappers must see every frame.
        bypassed_frames = self._frameskip - 1 if self.env is self._emulator else 0
        for _ in range(bypassed_frames):
            total_reward += ale.act(ale_action)
        screen = self._get_observation()
        for _ in range(self._frameskip - bypassed_frames):
            previous_screen = screen
            screen, reward, terminated, truncated, info = self.env.step(env_action)
            total_reward += float(reward)
            if terminated or truncated:
                break
        observation = screen if self._is_ram else np.maximum(previous_screen, screen)
        return observation, total_reward, terminated, truncated, info

    def _get_observation(self) -> Array:
        return cast(Array, self._emulator._get_obs())


def get_emulator_state(env: gym.Env[Any, Any]) -> tuple[Array, Array]:
    """The RAM and the serialized emulator, for simulated teachers only. Both are empty for other environments."""
    if not isinstance(env.unwrapped, AtariEnv):
        return np.empty(0, np.uint8), np.empty(0, np.uint8)
    ale = env.unwrapped.ale
    return ale.getRAM(), np.frombuffer(ale.cloneState().serialize(), np.uint8)

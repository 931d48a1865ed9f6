"""Faulty environments. Each has the task of `ContextualBanditEnv` unless its docstring states another."""

import ctypes
import os
import time
from contextlib import suppress
from itertools import count

import gymnasium as gym
import numpy as np

from freshrl import Opinion
from toy_envs import ContextualBanditEnv

UNIX_TIME = 1.7e9


class FaultyEnvBase(ContextualBanditEnv):
    def __init__(self, render_mode=None):
        super().__init__(render_mode, include_episode_number=False)


class ConstantObservation(FaultyEnvBase):
    """Runs 300 steps with identical observations. `is_dense` rewards each step instead of the last."""

    def __init__(self, render_mode=None, is_dense=False):
        super().__init__(render_mode)
        self.is_dense = is_dense

    def step(self, action):
        self.time += 1
        reward = 1 if self.is_dense else 300 * (self.time == 300)
        return np.zeros(5, np.float32), reward, self.time == 300, False, {}


class Corrupting(FaultyEnvBase):
    """Replaces one of the values that `step` returns, on a random 2% of the steps that the seed determines."""

    def __init__(self, index, value, render_mode=None):
        super().__init__(render_mode)
        self.index, self.value = index, value

    def step(self, action):
        result = list(super().step(action))
        if self.np_random.random() < 0.02:
            result[self.index] = self.value
        return tuple(result)


class NanBesideImage(FaultyEnvBase):
    observation_space = gym.spaces.Dict(view=gym.spaces.Box(0, 255, (20, 30, 3), np.uint8), speed=gym.spaces.Box(0, 1))

    def _observe(self):
        super()._observe()
        return {"view": self.render(), "speed": np.float32([np.nan if self.time == 9 else 0])}


class NanTerminalObservation(FaultyEnvBase):
    def step(self, action):
        observation, _, terminated, truncated, info = super().step(action)
        is_done = terminated or truncated
        return observation * (np.nan if is_done else 1), -7 * is_done, is_done, False, info


class ArrayValues(FaultyEnvBase):
    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation.tolist(), np.array([[reward]]), np.array([terminated]), np.array([truncated]), None


class SharedBuffer(FaultyEnvBase):
    """Every instance writes its observation into one array."""

    buffer = np.zeros(5, np.float32)

    def _observe(self):
        self.buffer[:] = super()._observe()
        return self.buffer


class InPlaceAction(FaultyEnvBase):
    action_space = gym.spaces.Box(-0.1, 0.1, (2,), np.float64)

    def step(self, action):
        assert self.action_space.contains(action)
        action *= 50
        return super().step(None)


class LargeValues(FaultyEnvBase):
    """Adds a Unix timestamp to the one-hot target, in an observation space of the given `layout`."""

    def __init__(self, layout, render_mode=None):
        super().__init__(render_mode)
        self.layout, clock = layout, gym.spaces.Box(0, 2**40, (3,), np.int64 if layout == "integer" else np.float64)
        other_spaces = {"image": gym.spaces.Box(0, 255, (20, 30, 3), np.uint8), "dict": gym.spaces.Discrete(1)}
        self.observation_space = (
            gym.spaces.Dict(clock=clock, other=other_spaces[layout]) if layout in other_spaces else clock
        )

    def _observe(self):
        clock = super()._observe()[:3].astype(np.float64) + UNIX_TIME
        if self.layout in ("image", "dict"):
            return {"clock": clock, "other": np.zeros((20, 30, 3), np.uint8) if self.layout == "image" else 0}
        return clock.astype(self.observation_space.dtype)


class Int32Seed(FaultyEnvBase):
    def reset(self, *, seed=None, options=None):
        np.random.RandomState(seed and np.int32(seed))
        return super().reset(seed=seed)


class FailingMethod(FaultyEnvBase):
    """Every third call of `method` in this process raises."""

    call_counter = count(1)

    def __init__(self, method, render_mode=None):
        super().__init__(render_mode)
        self.method = method
        self._fail_periodically("__init__")

    def reset(self, *, seed=None, options=None):
        self._fail_periodically("reset")
        return super().reset(seed=seed)

    def render(self):
        if self.time == 20:
            self._fail_periodically("render")
        return super().render()

    def _fail_periodically(self, method):
        if method == self.method and next(self.call_counter) % 3 == 0:
            raise ConnectionError("the simulator is unreachable")


class Blocking(FaultyEnvBase):
    """Every `period`-th step in this process blocks. `holds_gil` makes that uninterruptible."""

    step_counter = count(1)

    def __init__(self, period, holds_gil=False, render_mode=None):
        super().__init__(render_mode)
        self.period, self.holds_gil = period, holds_gil

    def step(self, action):
        if next(self.step_counter) % self.period == 0:
            if self.holds_gil:
                lock = ctypes.create_string_buffer(64)
                for _ in range(2):
                    ctypes.PyDLL(None).pthread_mutex_lock(lock)
            for _ in range(60):
                with suppress(Exception):
                    time.sleep(5)
            os._exit(3)  # so that a test fails instead of hanging
        return super().step(action)


class SlowLastStep(FaultyEnvBase):
    def step(self, action):
        time.sleep(1.2 * (self.time == 24))
        return super().step(action)


class ChangingRenderSize(FaultyEnvBase):
    def render(self):
        return np.tile(super().render(), (1 + self.time % 3, 1, 1))[: 40 - self.time, self.time % 2 :]


class BlankRender(FaultyEnvBase):
    def __init__(self, blank_steps=10**9, render_mode=None):
        super().__init__(render_mode)
        self.blank_steps = blank_steps

    def render(self):
        return super().render() * (self.time >= self.blank_steps)


class UnusualInfo(FaultyEnvBase):
    def _observe(self):
        self.info = {"raw": b"\xff\x00", "text": "\udc80", (1, 2): np.array([b"\xfe"]), "stream": count(), "number": 1j}
        self.info |= {"cycle": self.info, "array": np.eye(2)}
        return super()._observe()

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.info


class NamedActions(FaultyEnvBase):
    def get_action_meanings(self):
        return ["LEFT", "MIDDLE", "RIGHT"]


def make_remapped_actions(action_count, render_mode=None):
    return gym.wrappers.TransformAction(
        NamedActions(render_mode), lambda action: 2 - action, gym.spaces.Discrete(action_count)
    )


def teach(snapshot):
    return Opinion(int(snapshot.observation[:3].argmax()))


gym.register("RemappedActions-v0", make_remapped_actions)
gym.register("NanObservation-v0", Corrupting, kwargs={"index": 0, "value": np.full(5, np.nan)})
gym.register("InfObservation-v0", Corrupting, kwargs={"index": 0, "value": np.array([0, 1e39, 0, 0, 0])})
gym.register("ShortObservation-v0", Corrupting, kwargs={"index": 0, "value": np.zeros(4)})
gym.register("NanReward-v0", Corrupting, kwargs={"index": 1, "value": np.nan})
gym.register("MissingReward-v0", Corrupting, kwargs={"index": 1, "value": None})
gym.register("VectorReward-v0", Corrupting, kwargs={"index": 1, "value": np.ones(2)})
for env_class in FaultyEnvBase.__subclasses__():
    gym.register(f"{env_class.__name__}-v0", env_class)

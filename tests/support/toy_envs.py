"""Minimal environments whose observations identify their episode and step."""

import time
from itertools import count
from typing import ClassVar

import gymnasium as gym
import numpy as np

from freshrl import Opinion

EPISODE_COUNTER = count(1)


class ContextualBanditEnv(gym.Env):
    """One of three targets is active, and the action with its index is rewarded with `reward_scale`.

    An observation is the one-hot target, then the step index and the episode number. Odd episodes terminate and even
    ones are truncated.
    """

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 15}
    observation_space = gym.spaces.Box(0, np.inf, (5,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self, render_mode=None, reward_scale=1.0, include_episode_number=True):
        self.render_mode, self.reward_scale, self.include_episode_number = (
            render_mode,
            reward_scale,
            include_episode_number,
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.time = next(EPISODE_COUNTER), 0
        return self._observe(), {"light": self.light}

    def step(self, action):
        reward = self.reward_scale * (action == self.light)
        self.time += 1
        is_done = self.time == 25
        return self._observe(), reward, is_done and self.episode % 2 == 1, is_done and self.episode % 2 == 0, {}

    def render(self):
        rgb_frame = np.zeros((20, 30, 3), np.uint8)
        rgb_frame[:, 10 * self.light : 10 * self.light + 10, self.light] = 255
        return rgb_frame

    def _observe(self):
        self.light = int(self.np_random.integers(3))
        return np.array([*np.eye(3)[self.light], self.time, self.episode * self.include_episode_number], np.float32)


class StallingEnv(ContextualBanditEnv):
    """If the seed is a multiple of 8, a correct first action starts 100 steps of one observation and reward -1."""

    def reset(self, *, seed=None, options=None):
        self.can_stall, self.stalled_step_count = seed % 8 == 0, 0
        self.first_observation, info = super().reset(seed=seed)
        return self.first_observation, info

    def step(self, action):
        if self.can_stall and self.time == 0 and (self.stalled_step_count or action == self.light):
            self.stalled_step_count += 1
            return self.first_observation, -1, self.stalled_step_count == 100, False, {}
        return super().step(action)


class AlwaysFailingEnv(ContextualBanditEnv):
    def step(self, action):
        raise RuntimeError("simulated step failure")


class IntermittentlyFailingEnv(ContextualBanditEnv):
    """Fails on every 70th step taken in this process."""

    step_counter = count(1)

    def step(self, action):
        if next(self.step_counter) % 70 == 0:
            raise OSError("simulated I/O error")
        return super().step(action)


class CustomObservationSpaceEnv(ContextualBanditEnv):
    def __init__(self, space, render_mode=None):
        super().__init__(render_mode)
        self.observation_space = space

    def _observe(self):
        super()._observe()
        self.last_observation = self.observation_space.sample()
        return self.last_observation


class ContinuousBanditEnv(ContextualBanditEnv):
    """The optimal action is 10 times the target index, in a range of -10 to 30. The cost is quadratic."""

    action_space = gym.spaces.Box(-10, 30, (1,))

    def __init__(self, render_mode=None, reward_scale=1.0):
        super().__init__(render_mode, include_episode_number=False)
        self.cost_scale = reward_scale

    def step(self, action):
        assert self.action_space.contains(action)
        error = (action[0] - 10 * self.light) / 20
        observation, _, *rest = super().step(None)
        return observation, -self.cost_scale * error**2, *rest


class ActionEchoEnv(ContextualBanditEnv):
    """Has no reward. The next target is the action, rounded to an index."""

    def __init__(self, space, render_mode=None):
        super().__init__(render_mode, reward_scale=0.0, include_episode_number=False)
        self.action_space = space

    def step(self, action):
        observation, *rest = super().step(None)
        self.light = round(np.asarray(action).item())
        observation[:3] = np.eye(3)[self.light]
        return observation, *rest


class CustomActionSpaceEnv(ContextualBanditEnv):
    def __init__(self, space, render_mode=None):
        super().__init__(render_mode)
        self.action_space = space


class SlowImageEnv(ContextualBanditEnv):
    """Observes its rendered frame, with low-amplitude noise."""

    observation_space = gym.spaces.Box(0, 255, (20, 30, 3), np.uint8)

    def step(self, action):
        time.sleep(0.02)
        return super().step(action)

    def _observe(self):
        super()._observe()
        return self.render() ^ self.np_random.integers(8, size=(20, 30, 1), dtype=np.uint8)


class ImageAndVectorEnv(ContextualBanditEnv):
    """Neither entry suffices: the target is the index in the image plus the offset in `sign`, modulo 3."""

    observation_space = gym.spaces.Dict(view=SlowImageEnv.observation_space, sign=gym.spaces.Box(1000, 1002))

    def _observe(self):
        super()._observe()
        image, offset = self.render(), int(self.np_random.integers(3))
        self.light = (self.light + offset) % 3
        return {"view": image, "sign": np.array([1000 + offset], np.float32)}


def teacher(snapshot):
    return Opinion(int(snapshot.observation[:3].argmax()))


def image_teacher(snapshot):
    return Opinion(int(snapshot.observation.mean((0, 1)).argmax()))


GRAYSCALE_SPACE, GEAR_SPACE = gym.spaces.Box(0, 255, (20, 30), np.uint8), gym.spaces.Discrete(100)
gym.register("ContinuousBandit-v0", ContinuousBanditEnv)
gym.register("ActionEcho-v0", ActionEchoEnv, kwargs={"space": gym.spaces.Discrete(3)})
gym.register("ContinuousActionEcho-v0", ActionEchoEnv, kwargs={"space": gym.spaces.Box(0, 2)})
gym.register("UnboundedAction-v0", CustomActionSpaceEnv, kwargs={"space": gym.spaces.Box(0, np.inf)})
gym.register("SlowImage-v0", SlowImageEnv)
gym.register("IntermittentlyFailing-v0", IntermittentlyFailingEnv)
gym.register(
    "SequenceObservation-v0", CustomObservationSpaceEnv, kwargs={"space": gym.spaces.Sequence(gym.spaces.Discrete(2))}
)
gym.register(
    "Camera-v0",
    CustomObservationSpaceEnv,
    kwargs={"space": gym.spaces.Dict(view=GRAYSCALE_SPACE, speed=gym.spaces.Box(0, 1))},
)
gym.register(
    "Cameras-v0",
    CustomObservationSpaceEnv,
    kwargs={"space": gym.spaces.Dict(left=GRAYSCALE_SPACE, right=GRAYSCALE_SPACE, gear=GEAR_SPACE)},
)
gym.register("ImageAndVector-v0", ImageAndVectorEnv)
gym.register("Stalling-v0", StallingEnv)
gym.register("ShortCliff-v0", gym.spec("CliffWalking-v1").entry_point, max_episode_steps=300)
gym.register("ContextualBandit-v0", ContextualBanditEnv)
gym.register("Rewarded-v0", ContextualBanditEnv, kwargs={"include_episode_number": False})
gym.register("ZeroReward-v0", ContextualBanditEnv, kwargs={"include_episode_number": False, "reward_scale": 0.0})
gym.register("AlwaysFailing-v0", AlwaysFailingEnv)

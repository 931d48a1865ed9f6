"""Environment functions, for tests of observation and action spaces."""

import gymnasium as gym
import numpy as np

from toy_envs import ContextualBanditEnv

ISOLUMINANT_COLORS = [(200, 0, 0), (0, 102, 0), (101, 0, 255)]


class SpaceEnv(ContextualBanditEnv):
    """Tests set its spaces and `observation` on the class."""

    observation = None

    def step(self, action):
        self.last_action = action
        return super().step(None)

    def _observe(self):
        default_observation = super()._observe()
        return default_observation if self.observation is None else self.observation


class ColorEnv(ContextualBanditEnv):
    """Only the hue of a channels-first float image identifies the rewarded action."""

    observation_space = gym.spaces.Box(0, 1, (3, 36, 36))

    def _observe(self):
        super()._observe()
        image = np.zeros((36, 36, 3), np.float32)
        image[10:26, 10:26] = np.array(ISOLUMINANT_COLORS[self.light]) / 255
        return image.transpose(2, 0, 1)


def make_cart_pole():
    return gym.make("CartPole-v1")


def make_mirrored_cart_pole():
    return gym.wrappers.TransformAction(make_cart_pole(), lambda action: 1 - action, None)


def make_wrapped_pong():
    env = gym.wrappers.AtariPreprocessing(gym.make("ALE/Pong-v5", frameskip=1), frame_skip=3)
    return gym.wrappers.FrameStackObservation(env, 4)

"""An environment that is cheap to render, and whose episodes depend only on seeded generators."""

import random

import gymnasium as gym

from toy_envs import ContextualBanditEnv


class SeededBanditEnv(ContextualBanditEnv):
    """The episode number in its observation comes from Python's global generator."""

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.episode, self.time = random.randrange(2), 0
        return self._observe(), {}


gym.register("SeededBandit-v0", SeededBanditEnv)

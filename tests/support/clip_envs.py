"""An environment whose RGB frames, observations and text identify their step."""

from typing import ClassVar

import gymnasium as gym
import numpy as np


class StepCounterEnv(gym.Env):
    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    observation_space = gym.spaces.Dict({"step": gym.spaces.Box(0, 1000, (1,)), "mission": gym.spaces.Text(40)})

    def __init__(self, render_mode=None, render_fps=15, episode_steps=250, action_count=2, frame_size=(8, 8)):
        self.render_mode, self.episode_steps, self.frame_size = render_mode, episode_steps, frame_size
        self.metadata = self.metadata | {"render_fps": render_fps}
        self.action_space = gym.spaces.Discrete(action_count)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_index = 0
        return self._observe(), {}

    def step(self, action):
        self.step_index += 1
        return self._observe(), 0, self.step_index == self.episode_steps, False, {}

    def render(self):
        return np.full((*self.frame_size, 3), self.step_index, np.uint8)

    def _observe(self):
        return {"step": np.array([self.step_index], np.float32), "mission": f"<b>reach</b> {self.step_index}"}


gym.register("Fast-v0", StepCounterEnv, kwargs={"render_fps": 120})
gym.register("FastShort-v0", StepCounterEnv, kwargs={"render_fps": 120, "episode_steps": 30})
gym.register("Short-v0", StepCounterEnv, kwargs={"render_fps": 4, "episode_steps": 5})
gym.register("Large-v0", StepCounterEnv, kwargs={"episode_steps": 20, "frame_size": (400, 900)})
gym.register("ManyActions-v0", StepCounterEnv, kwargs={"action_count": 200})

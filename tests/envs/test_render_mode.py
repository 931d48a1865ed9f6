import gymnasium as gym
import numpy as np

from freshrl.envs.factory import make_env
from freshrl.envs.inspection import inspect_env


class VisualEffectsEnv(gym.Env):
    """Like LunarLander, it creates an effect in each step that has a render mode. It observes their number."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}
    observation_space, action_space = gym.spaces.Box(0, np.inf, (1,)), gym.spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode, self._effect_count = render_mode, 0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._effect_count += self.render_mode is not None
        return np.float32([self._effect_count]), 0, False, False, {}

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.arange(48, dtype=np.uint8).reshape(4, 4, 3)


gym.register("VisualEffects-v0", VisualEffectsEnv)


def test_only_a_step_that_follows_a_render_has_a_render_mode():
    env, effect_counts = make_env(inspect_env("VisualEffects-v0")), []
    env.reset()
    for is_watched in False, False, True, True, False:
        if is_watched:
            env.render()
        effect_counts.append(env.step(0)[0]["vector"].item())
    assert effect_counts == [0, 0, 1, 2, 2]

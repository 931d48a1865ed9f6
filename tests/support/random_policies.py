"""Untrained policies whose actions vary with every input, and environments with many kinds of spaces."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from freshrl.agents.advice import TrustMixer
from freshrl.agents.registry import create_agent
from freshrl.feedback.continuous_actions import ContinuousActionHead
from freshrl.feedback.network import FeedbackNetwork
from freshrl.inference.policy import Policy

MISSIONS = "fetch the red ball", "open a door"
PIXELS = spaces.Box(0, 255, (48, 40, 3), np.uint8)
SPACES = {
    "Vector": (spaces.Box(-1, 1, (4,)), spaces.Discrete(3)),
    "Index": (spaces.Discrete(9, start=3), spaces.Discrete(3, start=-1)),
    "Image": (PIXELS, spaces.Discrete(3)),
    "FloatImage": (spaces.Box(0, 1, (3, 40, 48)), spaces.MultiBinary(2)),
    "Torque": (spaces.Box(-1, 1, (4,), np.float64), spaces.Box(-1, 3, (2, 2), np.float64)),
    "Camera": (spaces.Dict(view=PIXELS, speed=spaces.Box(0, 1, (2,)), gear=spaces.Discrete(3)), spaces.Discrete(3)),
    "Nested": (
        spaces.Dict(
            cameras=spaces.Dict(color=PIXELS, depth=spaces.Box(0, np.inf, (32, 36))),
            joints=spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[1, 0]), spaces.MultiBinary(2)]),
            mission=spaces.Text(30, charset="abcdefghijklmnopqrstuvwxyz "),
        ),
        spaces.MultiDiscrete([2, 3], start=[5, 0]),
    ),
}


class RandomObservationEnv(gym.Env):
    """Episodes last 3 to 8 steps. A third of the steps repeat the observation. The reward identifies the action."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, kind, render_mode=None):
        self.render_mode, (self.observation_space, self.action_space) = render_mode, SPACES[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.remaining_steps = int(self.np_random.integers(3, 9))
        return self._sample_observation(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.remaining_steps -= 1
        reward = float(np.sum(action)) * (1 + self.remaining_steps)
        return (
            self._sample_observation(is_repeated=self.np_random.random() < 1 / 3),
            reward,
            not self.remaining_steps,
            False,
            {},
        )

    def render(self):
        return np.eye(8, dtype=np.uint8)[..., None].repeat(3, 2)

    def _sample_observation(self, is_repeated=False):
        if not is_repeated:
            self.observation_seed = int(self.np_random.integers(2**31))
        self.observation_space.seed(self.observation_seed)
        observation = self.observation_space.sample()
        if isinstance(observation, dict) and "mission" in observation:
            observation["mission"] = MISSIONS[self.observation_seed % 2]
        return observation


def update_env_spec(manifest, **fields):
    return manifest.model_copy(update={"env": manifest.env.model_copy(update=fields)})


@torch.no_grad()
def randomize_weights(network):
    for parameter in network.parameters():
        if parameter.ndim > 1:
            torch.nn.init.kaiming_normal_(parameter)
            parameter -= parameter.mean(tuple(range(1, parameter.ndim)), keepdim=True)
    return network.eval()


def build_random_fnn(manifest):
    fnn = FeedbackNetwork(manifest.state_spec, manifest.settings.fnn)
    if manifest.env.bounds:
        fnn.add_part(ContinuousActionHead).label_fraction.fill_(0.5)
    randomize_weights(fnn)
    fnn.has_labels.fill_(True)
    if fnn.answerability_head:
        torch.nn.init.constant_(fnn.answerability_head.bias, 100)
    return fnn


def build_random_policy(manifest):
    """It is not accelerated, so it computes in float32 on any hardware."""
    network = randomize_weights(create_agent(manifest.state_spec, manifest.settings).create_network())
    if not isinstance(getattr(network, "mixer", None), TrustMixer):
        return Policy(manifest, network)
    network.mixer.variances.copy_(torch.tensor([1, 1e-6]))
    return Policy(manifest, network, build_random_fnn(manifest))


for kind in SPACES:
    gym.register(f"Random{kind}-v0", RandomObservationEnv, kwargs={"kind": kind})

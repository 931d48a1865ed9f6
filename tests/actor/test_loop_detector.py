"""Actors explore more in a state that recurs without reward."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest

from advised_agents import build_constant_q_network
from freshrl.actor.loop_detector import LoopDetector
from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.contracts.array_dict import PAST_ACTIONS, VECTOR
from freshrl.networks.weights import export_weights
from in_process_run import make_manifest


class ConstantEnv(gym.Env):
    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 15}
    observation_space, action_space = gym.spaces.Box(0, 1, (5,)), gym.spaces.Discrete(3)

    def __init__(self, reward, render_mode=None):
        self.reward, self.render_mode = reward, render_mode

    def reset(self, *, seed=None, options=None):
        return np.zeros(5, np.float32), {}

    def step(self, action):
        return np.zeros(5, np.float32), self.reward, False, False, {}

    def render(self):
        return np.arange(48, dtype=np.uint8).reshape(4, 4, 3)


for reward in -1, 0, 1:
    gym.register(f"ConstantReward{reward}-v0", ConstantEnv, max_episode_steps=1000, kwargs={"reward": reward})


def test_a_state_is_in_a_loop_from_its_third_visit_since_the_last_progress():
    detector, results = LoopDetector(make_manifest().state_spec), []
    for index, value in enumerate([0, 1, 0, 1, 0, 2, 1, 1, 1, 1]):
        state = {VECTOR: np.full((2, 5), value, np.float32), PAST_ACTIONS: np.full(8, index)}
        detector.record_state(state, has_progressed=index == 7)
        results.append(detector.is_looping)
    assert np.flatnonzero(results).tolist() == [4, 6, 9]


@pytest.mark.parametrize(
    ("reward", "loop_epsilon", "expected_fraction"), [(0, 0.5, 1 / 3), (-1, 0.9, 0.6), (1, 0.5, 0), (0, 0, 0)]
)
def test_loops_are_explored_except_in_the_first_quarter_of_the_environments(
    rng, reward, loop_epsilon, expected_fraction
):
    """Two of the three random actions differ from the greedy one."""
    manifest = make_manifest(
        f"ConstantReward{reward}-v0",
        actor__loop_epsilon=loop_epsilon,
        actor__epsilon_low=0,
        actor__epsilon_high=0,
        actor__chunk_steps=200,
        actor__chunk_seconds=0,
        learner__dueling=False,
    )
    worker = RolloutWorker(manifest, rng)
    worker.behavior_policy.load_policy_weights(export_weights(build_constant_q_network(manifest, [0, 0.2, 0])))
    worker.behavior_policy.anneal_exploration(manifest.settings.actor.anneal_steps)
    chunk = worker.collect_chunk()[0]
    assert (chunk.greedy[chunk.is_transition] == 1).all()
    is_exploratory = chunk.action[chunk.is_transition].reshape(4, 200) != 1
    assert not is_exploratory[0].any()
    assert is_exploratory[1:].mean() == pytest.approx(expected_fraction, rel=0.2)

"""Hand-worked returns, targets and losses of the advised agents."""

import copy
import math

import numpy as np
import pytest
import torch

from advised_agents import build_constant_q_network, build_target_fnn, make_target_states
from freshrl.agents.advice import ACTION_REWARD, ADVISED_ACTION, TRUST_LEVEL
from freshrl.agents.advised_td3 import SMOOTHING_SIGMA
from freshrl.agents.base import TrainingBatch
from freshrl.agents.registry import create_agent
from freshrl.agents.transition_sampler import TransitionSampler
from freshrl.agents.trust import TOP_LEVEL
from freshrl.contracts.array_dict import VECTOR
from freshrl.networks.inputs import NetworkInputs
from in_process_run import collect_random_chunks, make_manifest

REWARDS, DISCOUNTS = torch.tensor([[1.0, 2]]), torch.tensor([[0.5, 0.25]])


def test_sampler_returns_each_term_with_its_own_discount_and_without_the_action_reward(rng):
    manifest = make_manifest(
        actor__envs=1,
        actor__chunk_steps=20,
        learner__n_step=3,
        learner__discount=0.5,
        learner__feedback_discount=0.25,
        shaping__game_reward="raw",
        shaping__centre=False,
    )
    [chunk] = collect_random_chunks(manifest, 1, rng)
    chunk.action[:], chunk.reward[:] = 1, 0
    chunk.frames[VECTOR][-4:, :3] = np.eye(3)[[0, 2, 1, 2]]
    chunk.action[-4:-1], chunk.reward[-4:-1] = [0, 2, 1], [3, 0, 4]  # the FNN's actions
    sampler = TransitionSampler(manifest.state_spec, manifest.settings, is_advised=True)
    sampler.add_chunk("only", chunk)
    sampler.add_reward_statistics(chunk)
    sampler.set_feedback_network(build_target_fnn(manifest, action_offset=0, good_target=2), label_count=1)
    sample = sampler.sample(256, rng)
    row = sample.a_tm1.tolist().index(0)
    reward_scale = math.sqrt(2 / (3**2 + 4**2))  # the two nonzero rewards are sparse
    assert sample.r_t[row] == pytest.approx([reward_scale * (3 + 4 * 0.5**2), 0.1 + 0.1 * 0.25**2])
    assert sample.discount_t[row] == pytest.approx([0.5**3, 0.25**3])
    assert sample.advice_tm1[ACTION_REWARD][row] == pytest.approx([0, -0.2, -0.2], abs=1e-4)
    assert sample.s_t[ACTION_REWARD][row].tolist() == pytest.approx([-0.2, -0.2, 0], abs=1e-4)


def test_terms_are_centered_and_the_feedback_value_is_scaled_to_a_reward_per_step():
    network = build_constant_q_network(make_manifest(learner__feedback_discount=0.75), [0, 0, 0])
    terms = network.compute_terms(torch.tensor([[[1.0, 8], [2, 0], [6, 16]]]), torch.tensor([[-2.0, 0, -1]]))
    assert terms[0].T.tolist() == [[-2, -1, 3], [-1, -1, 2]]


# The selection network prefers action 0 at level 0, action 1 at level 1, and action 2 at the top level.
# The target network's means over actions are 30 and 4.
@pytest.mark.parametrize(
    ("update", "selected_level", "expected_values"),
    [
        ("ordinary", 0, (10, 3)),
        ("ordinary", 1, (20, 3)),
        ("ordinary", TOP_LEVEL, (60, 3)),
        ("surrogate", 1, (20, 3)),
        ("expected", 1, (0.75 * 20 + 0.25 * 30, 0.75 * 3 + 0.25 * 4)),
    ],
)
def test_dqn_bootstraps_env_value_at_selected_level_and_feedback_value_at_top_level(
    update, selected_level, expected_values
):
    manifest = make_manifest(learner__dueling=False, learner__update=update)
    selection_network = build_constant_q_network(manifest, [2, 1.5, 0])
    target_network = build_constant_q_network(manifest, [10, 20, 60], [7, 2, 3])
    s_t = NetworkInputs(make_target_states(manifest, [0])).extend(
        {ACTION_REWARD: np.float32([[-2, -0.5, 0]]), TRUST_LEVEL: np.array([selected_level])}
    )
    agent = create_agent(manifest.state_spec, manifest.settings)
    targets = agent.compute_targets(REWARDS, DISCOUNTS, s_t, selection_network, target_network, alpha=0.25)
    torch.testing.assert_close(targets, REWARDS + DISCOUNTS * torch.tensor(expected_values))


class QuadraticCritic(torch.nn.Module):
    """Its two values are `offsets` - (a², 2 a²)."""

    def __init__(self, offsets):
        super().__init__()
        self.offsets = torch.tensor(offsets)

    def forward(self, features, unit_action):
        return self.offsets - unit_action.square() * torch.tensor([1, 2])


def create_td3_agent(update):
    manifest = make_manifest("toy_envs:ContinuousBandit-v0", learner__update=update)
    return manifest, create_agent(manifest.state_spec, manifest.settings)


@pytest.mark.parametrize(
    ("update", "expected_sigma"), [("ordinary", SMOOTHING_SIGMA), ("surrogate", SMOOTHING_SIGMA), ("expected", 0.25)]
)
def test_td3_target_is_the_lower_critic_under_the_update_rules_noise(update, expected_sigma):
    manifest, agent = create_td3_agent(update)
    selection_network, target_network = agent.create_network(), agent.create_network()
    unit_actions = torch.full((TOP_LEVEL + 1, 1), 0.9)
    unit_actions[1], unit_actions[TOP_LEVEL] = 0.1, -0.3
    target_network.apply_policy = lambda features, levels: unit_actions[levels].atanh()
    target_network.critics = torch.nn.ModuleList([QuadraticCritic([3, 9]), QuadraticCritic([9, 5])])
    s_t = NetworkInputs(make_target_states(manifest, [0] * 2000))
    s_t.extend({TRUST_LEVEL: np.full(2000, 1), ADVISED_ACTION: np.zeros((2000, 2), np.float32)})
    targets = agent.compute_targets(REWARDS, DISCOUNTS, s_t, selection_network, target_network, alpha=0.25)
    expected_values = torch.tensor([3 - (0.1**2 + expected_sigma**2), 5 - 2 * (0.3**2 + expected_sigma**2)])
    torch.testing.assert_close(targets.mean(0, keepdim=True), REWARDS + DISCOUNTS * expected_values, atol=3e-3, rtol=0)


# The errors are (0.25, 0.5) or (1, 2), and each of the two critics adds the sum of their Huber losses.
@pytest.mark.parametrize(("update", "expected_loss"), [("ordinary", 0.3125), ("expected", 0.3125), ("surrogate", 4)])
def test_td3_critics_are_trained_on_the_greedy_action_only_by_the_surrogate_update(update, expected_loss):
    manifest, agent = create_td3_agent(update)
    network, s_tm1 = agent.create_network(), NetworkInputs(make_target_states(manifest, [0]))
    s_tm1.extend({ADVISED_ACTION: np.zeros((1, 2), np.float32)})
    network.critics = torch.nn.ModuleList([QuadraticCritic([0, 0]), QuadraticCritic([0, 0])])

    def compute_loss(action, greedy):
        columns = torch.tensor([[action]]), torch.tensor([[greedy]]), torch.zeros(1, 2), None, None, None
        return agent.compute_loss(copy.deepcopy(network), TrainingBatch(s_tm1, *columns)).item()

    # The actions 10, 20 and 30 are the unit actions 0, 0.5 and 1. The policy's loss cancels in the difference.
    assert compute_loss(20, 30) - compute_loss(10, 10) == pytest.approx(expected_loss, abs=1e-4)

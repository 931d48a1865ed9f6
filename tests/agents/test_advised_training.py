"""What the advised agents learn on toy environments, and what their policies and checkpoints keep."""

import numpy as np
import pytest

from advised_agents import build_target_fnn, make_target_states, make_trials
from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.agents.trust import TOP_LEVEL, TRUST_LEVELS
from freshrl.inference.policy import Policy
from in_process_run import make_manifest
from synchronous_training import train_agent

TARGETS = [0, 1, 2]
FAST_SETTINGS = {
    "view__frames": 1,
    "view__past_actions": 0,
    "actor__envs": 16,
    "actor__anneal_steps": 2000,
    "learner__batch": 128,
    "learner__samples_per_step": 8,
    "learner__learning_rate": 1e-3,
    "learner__discount": 0.5,
    "learner__feedback_discount": 0.5,
    "learner__n_step": 1,
    "learner__target_period": 20,
    "learner__average_updates": 20,
}


def create_trainer(manifest, rng, action_offset=None):
    trainer = OffPolicyTrainer(create_agent(manifest.state_spec, manifest.settings), rng)
    if action_offset is not None:
        trainer.set_feedback_network(build_target_fnn(manifest, action_offset=action_offset), label_count=1)
    return trainer


def select_actions(manifest, weights, trust_level=None):
    """The action of the policy with `weights` for each of `TARGETS`."""
    levels = None if trust_level is None else np.full(len(TARGETS), trust_level)
    policy = Policy.from_weights(manifest, weights)
    return policy.select_actions(make_target_states(manifest, TARGETS), trust_levels=levels).ravel().tolist()


def test_untrained_policy_acts_as_its_own_fnn_whatever_is_labeled_later(rng):
    trainer = create_trainer(manifest := make_manifest(), rng, action_offset=1)
    earlier_weights = trainer.export_policy()
    trainer.set_feedback_network(build_target_fnn(manifest, action_offset=2), label_count=2)
    assert select_actions(manifest, trainer.export_policy()) == [2, 0, 1]
    assert select_actions(manifest, earlier_weights) == [1, 2, 0]


def test_without_an_fnn_feedback_has_no_weight_and_episodes_select_no_level(rng):
    trainer = create_trainer(manifest := make_manifest(), rng)
    trainer.update_trust(make_trials(TOP_LEVEL, [0] * 5) + make_trials(1, [9] * 5))
    assert trainer.trust is None and Policy.from_weights(manifest, trainer.export_policy()).trust_level == 0
    trainer.set_feedback_network(build_target_fnn(manifest, action_offset=0), label_count=1)
    assert trainer.trust == TRUST_LEVELS[TOP_LEVEL]


@pytest.mark.parametrize("env_id", ["Rewarded-v0", "ContinuousBandit-v0"])
@pytest.mark.parametrize("source", ["checkpoint", "policy"])
def test_resumed_trainer_keeps_the_selected_level(rng, env_id, source):
    manifest = make_manifest(f"toy_envs:{env_id}")
    original, resumed = create_trainer(manifest, rng), create_trainer(manifest, rng)
    for trainer in original, resumed:
        trainer.set_feedback_network(build_target_fnn(manifest, good_target=0), label_count=1)
    original.update_trust(make_trials(TOP_LEVEL, [0] * 5) + make_trials(1, [9] * 5))
    if source == "checkpoint":
        original.sampler.reward_normalizer.add_rewards(np.float32([4]))
        resumed.load_checkpoint(original.export_checkpoint(), update_count=1)
        assert resumed.sampler.reward_normalizer.scale == original.sampler.reward_normalizer.scale != 1
    else:
        resumed.load_policy(original.export_policy(), update_count=1)
    resumed.update_trust(make_trials(TOP_LEVEL, [0]))
    assert resumed.trust == TRUST_LEVELS[1]
    assert Policy.from_weights(manifest, resumed.export_policy()).trust_level == 1


def test_with_a_contrary_fnn_it_selects_a_low_level_and_the_rewarded_actions(rng):
    manifest = make_manifest("toy_envs:Rewarded-v0", **FAST_SETTINGS)
    fnn = build_target_fnn(manifest, action_offset=1)
    trainer = train_agent(manifest, rng, chunk_count=12, updates_per_chunk=30, fnn=fnn)
    assert trainer.trust < 0.5
    assert select_actions(manifest, trainer.export_policy()) == TARGETS
    assert select_actions(manifest, trainer.export_policy(), TOP_LEVEL) == [1, 2, 0]


def test_without_reward_it_follows_feedback_on_actions(rng):
    manifest = make_manifest("toy_envs:ZeroReward-v0", **FAST_SETTINGS)
    fnn = build_target_fnn(manifest, action_offset=1)
    trainer = train_agent(manifest, rng, chunk_count=8, updates_per_chunk=20, fnn=fnn)
    assert trainer.trust == TRUST_LEVELS[TOP_LEVEL]
    assert select_actions(manifest, trainer.export_policy()) == [1, 2, 0]


@pytest.mark.parametrize("good_target", [0, 2])
@pytest.mark.parametrize("env_id", ["ActionEcho-v0", "ContinuousActionEcho-v0"])
def test_without_reward_it_follows_feedback_on_states(rng, env_id, good_target):
    manifest = make_manifest(f"toy_envs:{env_id}", **FAST_SETTINGS)
    fnn = build_target_fnn(manifest, good_target=good_target)
    trainer = train_agent(manifest, rng, chunk_count=8, updates_per_chunk=30, fnn=fnn)
    assert trainer.trust == TRUST_LEVELS[TOP_LEVEL]
    assert [round(action) for action in select_actions(manifest, trainer.export_policy())] == [good_target] * 3


def test_without_feedback_td3_learns_the_optimal_actions(rng):
    manifest = make_manifest("toy_envs:ContinuousBandit-v0", **FAST_SETTINGS)
    trainer = train_agent(manifest, rng, chunk_count=16, updates_per_chunk=30)
    assert select_actions(manifest, trainer.export_policy()) == pytest.approx([0, 10, 20], abs=3)

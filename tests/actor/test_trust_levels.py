"""An actor's environments rotate through the trust levels of an advised agent."""

import numpy as np
import pytest

from advised_agents import build_constant_q_network, build_target_fnn, make_target_states
from freshrl.actor.behavior_policy import BehaviorPolicy
from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.networks.weights import export_weights
from in_process_run import make_manifest

MANIFEST = make_manifest(learner__dueling=False)
ENV_ACTION, FNN_ACTION = 1, 2


def load_weights(behavior_policy, *, has_policy=True, has_fnn=True):
    """Both terms have an action gap of 0.2, so the levels with a trust above 0.5 take `FNN_ACTION`."""
    if has_policy:
        network = build_constant_q_network(MANIFEST, [0, 0.2, 0])
        network.mixer.selected_level.fill_(1)
        behavior_policy.load_policy_weights(export_weights(network))
    if has_fnn:
        behavior_policy.load_fnn_weights(export_weights(build_target_fnn(MANIFEST, action_offset=FNN_ACTION)))
    return behavior_policy


def select_column(behavior_policy, name):
    selections = behavior_policy.select_actions(make_target_states(MANIFEST, [0] * 4))
    return [getattr(selection, name) for selection in selections]


def test_each_environment_acts_at_its_own_level_and_is_guided_unless_that_is_the_selected_one(rng):
    behavior_policy = load_weights(BehaviorPolicy(MANIFEST, rng))  # at the levels 3, 2, 1, 0
    assert select_column(behavior_policy, "greedy") == [FNN_ACTION, FNN_ACTION, ENV_ACTION, ENV_ACTION]
    assert select_column(behavior_policy, "guided") == [True, True, False, True]
    assert [behavior_policy.end_trial(0) for _ in range(6)] == [3, 0, 1, 2, 3, 0]
    assert select_column(behavior_policy, "greedy") == [ENV_ACTION, FNN_ACTION, ENV_ACTION, ENV_ACTION]
    assert select_column(behavior_policy, "guided") == [False, True, False, True]


def test_without_an_fnn_an_episode_has_no_level_and_is_not_guided(rng):
    behavior_policy = load_weights(BehaviorPolicy(MANIFEST, rng), has_fnn=False)
    assert select_column(behavior_policy, "greedy") == [ENV_ACTION] * 4
    assert select_column(behavior_policy, "guided") == [False] * 4
    assert behavior_policy.end_trial(0) is None


@pytest.mark.parametrize("has_policy", [False, True])
def test_only_level_zero_starts_with_random_actions_once_there_are_action_labels(rng, has_policy):
    behavior_policy = load_weights(BehaviorPolicy(MANIFEST, rng), has_policy=has_policy)
    assert [epsilon == 1 for epsilon in select_column(behavior_policy, "epsilon")] == [False, False, False, True]
    assert select_column(behavior_policy, "greedy")[:2] == [FNN_ACTION] * 2


def test_trials_record_the_level_at_which_they_were_played(rng):
    worker = RolloutWorker(MANIFEST, rng)
    load_weights(worker.behavior_policy)
    headers = [worker.collect_chunk()[0].header for _ in range(2)]
    trials = [trial for header in headers for trial in header.trust_trials]
    assert [trial.trust_level for trial in trials] == [3, 2, 1, 0, 0, 3, 2, 1]
    is_guided = [episode.guided for header in headers for episode in header.episodes]
    assert is_guided == [trial.trust_level != 1 for trial in trials]
    assert [trial.exploration_rate == 1 for trial in trials] == [trial.trust_level == 0 for trial in trials]


def test_a_long_episode_is_divided_into_trials_at_successive_levels(rng, monkeypatch):
    monkeypatch.setattr("freshrl.actor.trial_tracker.MAX_TRIAL_STEPS", 8)
    worker = RolloutWorker(make_manifest("toy_envs:Rewarded-v0", learner__dueling=False, actor__envs=1), rng)
    load_weights(worker.behavior_policy)
    chunk = worker.collect_chunk()[0]
    [episode], trials = chunk.header.episodes, chunk.header.trust_trials[:4]
    assert [trial.trust_level for trial in trials] == [3, 0, 1, 2]
    assert [trial.steps for trial in trials] == [8, 8, 8, episode.steps - 24]
    rewards = np.split(chunk.reward[chunk.is_transition], np.cumsum([trial.steps for trial in trials]))
    assert [trial.score for trial in trials] == [part.sum() for part in rewards[:4]]
    assert episode.score > 0

"""Continuous actions, from the actor's noise to the labels."""

import itertools

import gymnasium
import minari
import numpy as np
import pytest

import freshrl
from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.agents.registry import create_agent
from freshrl.contracts.array_dict import VECTOR, index_arrays
from freshrl.inference.policy import Policy
from freshrl.labeling.errors import RequestError
from freshrl.labeling.label_files.exporter import export_labels
from freshrl.labeling.label_files.importer import import_labels
from freshrl.networks.inputs import NetworkInputs
from freshrl.networks.weights import export_weights
from freshrl.runs.location import RunLocation
from freshrl.runs.minari_export import write_dataset
from in_process_run import DQN_SETTINGS, collect_random_chunks, make_manifest
from synchronous_training import train_agent

SETTINGS = DQN_SETTINGS | {
    "learner__algorithm": "ddpg",
    "view__frames": 1,
    "actor__envs": 16,
    "actor__sigma": 0.3,
    "actor__anneal_steps": 3000,
    "learner__discount": 0.8,
    "learner__n_step": 1,
    "learner__learning_rate": 1e-3,
    "learner__batch": 128,
    "learner__target_period": 20,
    "learner__replay_steps": 8000,
    "shaping__game_reward": "raw",
    "shaping__game_weight": 1,
}


# Noise of σ = 0.3 costs about σ² = 0.085 a step, allowing for clipping. The ordinary update never counts it,
# Expected on every later step, which is 0.085 · γ / (1 - γ), and Surrogate on this step too.
@pytest.mark.parametrize(("update", "value"), [("ordinary", 0), ("expected", -0.34), ("surrogate", -0.425)])
def test_each_update_rule_learns_optimal_action_and_its_noise_cost(rng, monkeypatch, update, value):
    monkeypatch.setattr("toy_envs.EPISODE_COUNTER", itertools.count())  # otherwise earlier tests change the data
    manifest = make_manifest("toy_envs:ContinuousBandit-v0", learner__update=update, **SETTINGS)
    trainer = train_agent(manifest, rng, chunk_count=36, updates_per_chunk=25)
    states = trainer.replay.get_states(trainer.replay.sample(500, rng))
    states = index_arrays(states, states[VECTOR][:, 0, 3] < 10)
    actions = Policy(manifest, trainer.ema_network).select_actions(states)[:, 0]
    assert np.abs(actions - 10 * states[VECTOR][:, 0, :3].argmax(1)).mean() < 2
    assert trainer.ema_network.estimate_value(NetworkInputs(states), 0).mean().item() == pytest.approx(value, abs=0.07)


def test_noise_is_gaussian_around_the_recorded_greedy_action(rng):
    manifest = make_manifest("toy_envs:ContinuousBandit-v0", actor__envs=16, actor__anneal_steps=0)
    worker = RolloutWorker(manifest, rng)
    worker.behavior_policy.load_policy_weights(
        export_weights(create_agent(manifest.state_spec, manifest.settings).build_network())
    )
    worker.behavior_policy.anneal_exploration(1)
    chunk = worker.collect_chunk()[0]
    assert (chunk.action - chunk.greedy)[chunk.is_transition].std() == pytest.approx(0.2 * 20, rel=0.1)


@pytest.mark.parametrize(("longest_hold", "expect_motion"), [(24, True), (1, False)])
def test_repeated_exploration_noise_accelerates_the_car(rng, longest_hold, expect_motion):
    manifest = make_manifest("MountainCarContinuous-v0", actor__envs=16, actor__longest_hold=longest_hold)
    speeds = np.concatenate([chunk.frames[VECTOR][:, 1] for chunk in collect_random_chunks(manifest, 4, rng)])
    assert ((np.abs(speeds) > 0.025).mean() > 0.02) == expect_motion


def test_dataset_stores_actions_in_env_units(rng, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    manifest = make_manifest("toy_envs:ContinuousBandit-v0")
    [chunk] = collect_random_chunks(manifest, 1, rng)
    write_dataset(manifest, [chunk], "dial-v0")
    stored = np.concatenate([episode.actions for episode in minari.load_dataset("dial-v0")])
    assert np.array_equal(stored, chunk.action[chunk.is_transition])


def test_state_labels_of_a_continuous_run_shape_rewards_and_export(make_run, tmp_path):
    run = make_run("toy_envs:ContinuousBandit-v0", fnn__retrain_answers=30, shaping__beta_s=0.3, shaping__centre=False)
    run.fill_queue()
    owner = run.create_labeler()
    while task := run.task_queue.lease_task(owner):
        with pytest.raises(RequestError, match="use better_vector"):
            run.submit_answer(owner, task.clip, 0, "action", "bad", better=1)
        for step, kind in ((question.step, question.kind) for question in task.questions):
            run.submit_answer(
                owner,
                task.clip,
                step,
                kind,
                "good" if run.read_clip(task.clip).observations[VECTOR][step, 0] else "bad",
            )
        run.task_queue.finish_task(owner, task.clip)
    run.step_services(run.labeling, run.trainer, run.learner, until=lambda: run.location.get_status().fnn_version)

    policy, rewards_by_state = freshrl.load_policy(run.location.run_directory), {0: [], 1: []}
    env = policy.wrap(freshrl.shape_rewards(gymnasium.make("toy_envs:ContinuousBandit-v0"), run.location.run_directory))
    observation, _ = env.reset(seed=0)
    for _ in range(24):
        observation, *_, info = env.step(policy(observation))
        rewards_by_state[observation["frames"][-1, 0]].append(info["feedback_reward"])
    assert np.mean(rewards_by_state[1]) > 0.07 and np.mean(rewards_by_state[0]) < 0.03
    with pytest.raises(freshrl.FreshError, match="cannot play"):
        freshrl.load_policy(run.location.run_directory, "fnn")

    exported_count = export_labels(*run.location.open(), tmp_path / "labels.zip")
    (other_location := RunLocation.from_directory(tmp_path / "other")).create(run.manifest.env, run.manifest.settings)
    import_labels(*other_location.open(), tmp_path / "labels.zip")
    assert other_location.get_status().labels == exported_count >= 30

import gymnasium as gym
import pytest

import freshrl
from freshrl.contracts.messages import ChunkReady
from freshrl.learner.rate_limiter import MAX_LEAD_STEPS
from freshrl.learner.service import LearnerService
from in_process_run import DQN_SETTINGS


def send_chunks(run, learner, keys):
    for key in keys:
        run.bus_client.send(ChunkReady(key=key))
    run.step_services(learner, until=lambda: keys[-1] in learner.trainer.replay)


def evaluate_last_policy(run_directory):
    policy = freshrl.load_policy(run_directory, "last")
    env = policy.wrap(gym.make("toy_envs:Rewarded-v0"))
    observation, score = env.reset(seed=0)[0], 0
    for _ in range(25):
        observation, reward, *_ = env.step(policy(observation))
        score += reward
    return score


def test_a_duplicate_message_is_ignored_even_after_a_restart(run_location, make_run):
    run = make_run()
    key_a, key_b, key_c = run.store_random_chunks(3)
    send_chunks(run, run.learner, [key_a, key_a, key_b])
    run.learner.close()
    run.buses[-1].close()
    resumed_learner = LearnerService(run.create_service_context(), run.run_stats, 2, run.rng)
    assert resumed_learner.trainer.update_count == run.learner.trainer.update_count > 0
    send_chunks(run, resumed_learner, [key_b, key_a, key_c])
    assert resumed_learner.trainer.replay.transition_count == run.run_stats.get_counters().steps == 3 * 128


def test_a_resumed_learner_learns_while_replay_loads_and_counts_nothing_twice(make_run, monkeypatch):
    run = make_run()
    keys = run.store_random_chunks(6)
    send_chunks(run, run.learner, keys)
    run.buses[-1].close()
    monkeypatch.setattr("freshrl.learner.service.INITIAL_RESTORE_SECONDS", 0)
    resumed_learner = LearnerService(run.create_service_context(), run.run_stats, 2, run.rng)
    assert resumed_learner.trainer.replay.transition_count == 0
    resumed_learner._handle_chunk(ChunkReady(key=keys[0]))
    send_chunks(run, resumed_learner, run.store_random_chunks(1))
    run.step_services(
        resumed_learner,
        until=lambda: (
            all(key in resumed_learner.trainer.replay for key in keys) and resumed_learner.trainer.update_count
        ),
    )
    assert resumed_learner.trainer.replay.transition_count == run.run_stats.get_counters().steps == 7 * 128


def test_chunks_evicted_from_replay_are_deleted_from_the_store(make_run):
    run = make_run(learner__replay_steps=1000, learner__samples_per_step=0.1)
    keys = run.store_random_chunks(12)
    send_chunks(run, run.learner, keys)
    retained_keys = [key for key in keys if key in run.learner.trainer.replay]
    assert (
        0 < len(retained_keys) < 12 and retained_keys == keys[-len(retained_keys) :] == run.run_stats.list_chunk_keys()
    )
    assert set(run.store.list_keys("chunks")) & set(keys) == set(retained_keys)


def test_a_corrupt_chunk_is_a_dead_letter_and_counts_no_steps(make_run):
    run = make_run()
    corrupt_key, valid_key = run.store_random_chunks(2)
    run.store.put(corrupt_key, run.store.get(corrupt_key)[:-9])
    send_chunks(run, run.learner, [corrupt_key, valid_key])
    assert run.run_stats.get_counters().steps == 128
    assert [dead_letter.topic for dead_letter in run.buses[0].list_dead_letters()] == ["trajectory"]


def test_the_learner_keeps_its_ratio_of_samples_to_steps(make_run):
    run = make_run(learner__samples_per_step=2, learner__batch=16)
    send_chunks(run, run.learner, run.store_random_chunks(3))
    while run.learner.step():
        pass
    assert run.learner.trainer.update_count == 3 * 128 * 2 / 16


def test_a_learner_with_a_backlog_applies_backpressure(make_run):
    run = make_run(learner__samples_per_step=10_000)
    send_chunks(run, run.learner, run.store_random_chunks(MAX_LEAD_STEPS // 128 + 2))
    for _ in range(3):
        assert not run.actor.step()
        run.learner.step()


@pytest.mark.parametrize("n_step", [1, 3])
def test_with_no_labels_it_learns_from_the_env_reward(make_run, n_step):
    run = make_run("toy_envs:Rewarded-v0", learner__n_step=n_step, learner__discount=0.5, learner__samples_per_step=8)
    run.step_services(run.actor, run.learner, until=lambda: run.learner.trainer.update_count > 900)
    run.learner.close()
    assert evaluate_last_policy(run.location.run_directory) >= 24


@pytest.mark.parametrize("agent_settings", [{}, DQN_SETTINGS], ids=["default", "dqn"])
def test_in_a_zero_reward_env_it_learns_from_feedback_alone(make_run, agent_settings):
    settings = {"learner__imitation": 0, "learner__n_step": 1, "learner__discount": 0.5, "learner__samples_per_step": 8}
    run = make_run("toy_envs:ZeroReward-v0", **agent_settings | settings)
    labeler = run.create_labeler()
    while run.labeler_repository.get_answer_counts().labels < 250:
        run.fill_queue()
        run.label_queue_correctly(labeler)
    run.step_services(
        run.labeling, run.trainer, run.actor, run.learner, until=lambda: run.learner.trainer.update_count > 900
    )
    run.learner.close()
    assert evaluate_last_policy(run.location.run_directory) >= 23
    assert run.location.get_status().training_score == 0  # the environment's score, never the shaped one

import gymnasium as gym
import pytest

import freshrl


def test_feedback_is_added_to_the_env_reward_and_reported_separately(make_run, run_directory):
    run = make_run("toy_envs:Rewarded-v0", fnn__retrain_answers=1, shaping__centre=False, shaping__lambda_s=0)
    with pytest.raises(freshrl.FreshError, match="no feedback network"):
        freshrl.shape_rewards(gym.make("toy_envs:Rewarded-v0"), run_directory)
    for _ in range(3):
        run.fill_queue()
        run.label_queue_correctly(run.create_labeler())
    run.step_services(
        run.labeling, run.trainer, until=lambda: run.store.list_keys("fnn") and not run.trainer.labels.changed_ids
    )
    env = freshrl.shape_rewards(gym.make("toy_envs:Rewarded-v0"), run_directory, weight=2)
    observation, _ = env.reset(seed=0)
    for action_offset in 0, 1, 0, 2:
        assert env.observation_space.contains(observation)
        observation, reward, _, _, info = env.step((observation[:3].argmax() + action_offset) % 3)
        expected = (0, 0, 0) if action_offset else (1.4, 1, 0.4)
        assert (reward, info["game_reward"], info["feedback_reward"]) == pytest.approx(expected)

"""`freshrl run` and `freshrl evaluate` on faulty environments."""

import json
import signal
import subprocess

import gymnasium as gym
import psutil
import pytest

import freshrl
from command_line import CLI_COMMAND, get_cli_output
from polling import wait_until

FAST_LEARNING_OPTIONS = "--set=learner.discount=0.5", "--set=learner.n_step=1", "--set=actor.anneal_steps=2000"
WAIT_OPTIONS = "--set=learner.wait_for_fnn=true", "--set=fnn.first_labels=60"
"""Otherwise `--steps` can end the run before the FNN has been trained on more than its first labels."""
TEACHER_OPTIONS = "--teacher=faulty_envs:teach", "--labels=100", "--steps=10000", *FAST_LEARNING_OPTIONS, *WAIT_OPTIONS


def write_env_file(directory, text):
    (path := directory / "env.toml").write_text(text)
    return path


def test_nan_observation_is_reported_and_learning_continues(run_directory):
    output = get_cli_output("run", "faulty_envs:NanObservation-v0", "--dir", run_directory, *TEACHER_OPTIONS)
    assert output.count("the environment returned an observation with nan") == 1
    result = json.loads(get_cli_output("evaluate", run_directory, "--json"))
    assert result["mean"] >= 24 and not any(result["cut"])


def test_run_without_reward_selects_its_policy_by_feedback(run_directory):
    output = get_cli_output(
        "run",
        "toy_envs:ZeroReward-v0",
        "--dir",
        run_directory,
        *TEACHER_OPTIONS,
        "--set=learner.validation_seconds=0.1",
    )
    assert "feedback and recency" in output and "Score" not in output
    policy = freshrl.load_policy(run_directory)
    env = policy.wrap(gym.make("toy_envs:Rewarded-v0"))
    observation, score = env.reset(seed=0)[0], 0
    for _ in range(25):
        observation, reward, *_ = env.step(policy(observation))
        score += reward
    assert score >= 23


@pytest.mark.parametrize(("holds_gil", "expected_message"), [("false", "timed out: step()"), ("true", "actor-1 ended")])
def test_blocked_step_is_reported_and_ends_on_sigint(run_directory, tmp_path, holds_gil, expected_message):
    text = f'id = "faulty_envs:Blocking-v0"\ntimeout_seconds = 0.75\n[arguments]\nperiod = 300\nholds_gil = {holds_gil}'
    output_path = tmp_path / "output"
    command = [*CLI_COMMAND, "run", write_env_file(tmp_path, text), "--dir", run_directory]
    with output_path.open("w") as output, subprocess.Popen(command, stdout=output) as process:
        try:
            wait_until(lambda: expected_message in output_path.read_text(), 90)
            process.send_signal(signal.SIGINT)
            wait_until(lambda: "Scoring the agent" in output_path.read_text())
            [fork_server] = psutil.Process(process.pid).children()
            children = [fork_server, *wait_until(fork_server.children)]
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
            assert not any(child.is_running() for child in children)
        finally:
            process.kill()

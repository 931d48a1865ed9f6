"""`freshrl evaluate` on policies that never finish an episode."""

import json

import freshrl
from command_line import get_cli_output, run_cli


def store_constant_policy(make_run, env_id, action):
    run = make_run(env_id)
    run.learner.trainer.ema_network.state_dict()["heads.bias"][2 * (action + 1)] = 1000  # its environment value
    run.learner.trainer.update_count = 1
    run.learner.close()
    return run.location.run_directory


def test_an_endless_episode_is_truncated_at_the_default_step_limit(make_run):
    run_directory = store_constant_policy(make_run, "CliffWalking-v1", action=3)
    result = json.loads(get_cli_output("evaluate", run_directory, "--episodes=2", "--json"))
    assert (result["scores"], result["cut"]) == ([-10_000] * 2, [True] * 2)


def test_max_steps_sets_the_limit_and_the_summary_reports_truncated_episodes(make_run):
    output = get_cli_output("evaluate", store_constant_policy(make_run, "CliffWalking-v1", action=3), "--max-steps=50")
    assert "Score so far: -50.0" in output and "30 of 30 episodes were cut at the step limit" in output


def test_a_stalled_atari_episode_is_truncated_once_its_score_cannot_change(make_run):
    output = get_cli_output("evaluate", store_constant_policy(make_run, "bowling", action=0), "--episodes=2")
    assert "2 of 2 episodes were cut because the agent was stuck" in output


def test_without_reward_the_summary_reports_no_score(make_run):
    output = get_cli_output("evaluate", store_constant_policy(make_run, "toy_envs:ZeroReward-v0", action=0))
    assert "No reward in 30 episodes" in output and "feedback and recency" in output and "Score" not in output


def test_validation_seeds_are_rejected(make_run):
    result = run_cli(
        "evaluate", store_constant_policy(make_run, "toy_envs:Rewarded-v0", action=0), f"--seed={2**30 - 5}"
    )
    assert result.returncode == 1 and "reserved for validation" in result.stderr


def test_progress_counts_the_steps_of_all_workers(make_run, monkeypatch):
    from freshrl.evaluation import evaluate

    monkeypatch.setattr(evaluate, "PROGRESS_SECONDS", 0.01)
    policy, reports = freshrl.load_policy(store_constant_policy(make_run, "toy_envs:SlowImage-v0", action=0)), []
    evaluate.evaluate_policy(policy, range(10), max_steps=5, on_progress=lambda *report: reports.append(report))
    assert reports == sorted(reports) and reports[-1][1] == 10 and 40 < reports[-1][2] <= 50

import pytest

from freshrl.envs.config_file import load_env_spec
from freshrl.envs.episode_runner import EpisodeRunner
from in_process_run import make_manifest


@pytest.mark.parametrize(
    ("file_text", "expected_steps"),
    [("", 300), ("truncate_on_stall = true", 200), ("truncate_on_stall = true\narguments.is_dense = true", 300)],
)
def test_a_stall_truncates_only_if_the_file_opts_in_and_no_reward_arrives(tmp_path, file_text, expected_steps):
    (path := tmp_path / "env.toml").write_text(f'id = "faulty_envs:ConstantObservation-v0"\n{file_text}')
    runner = EpisodeRunner(
        make_manifest().model_copy(update={"env": load_env_spec(str(path))}).state_spec, seed=0, stall_steps=200
    )
    while not runner.is_done:
        runner.step(0)
    assert runner.step_count == expected_steps

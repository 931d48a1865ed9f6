import tempfile
from pathlib import Path

import pytest
import tomlkit

from freshrl.contracts.errors import FreshError
from freshrl.envs.config_file import load_env_spec
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.evaluation.episodes import find_equivalent_seeds
from in_process_run import make_manifest


def make_env_manifest(name="ALE/Freeway-v5", **arguments):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "env.toml")).write_text(tomlkit.dumps({"id": name, "arguments": arguments}))
        return make_manifest().model_copy(update={"env": load_env_spec(str(path))})


@pytest.mark.parametrize("name", ["ALE/Freeway-v5", "bowling"])
@pytest.mark.parametrize("frameskip", [1, 6])
def test_frameskip_sets_the_frames_in_a_step(name, frameskip):
    runner = EpisodeRunner(make_env_manifest(name, frameskip=frameskip).state_spec, seed=0)
    start_frame = (emulator := runner.env.unwrapped.ale).getEpisodeFrameNumber()
    runner.step(0)
    assert emulator.getEpisodeFrameNumber() == start_frame + frameskip


def test_repeat_action_probability_applies_unless_evaluation_overrides_it():
    manifest = make_env_manifest(repeat_action_probability=0.25)
    for options, expected in ({}, 0.25), ({"sticky": 0}, 0):
        assert (
            EpisodeRunner(manifest.state_spec, 0, **options).env.unwrapped.ale.getFloat("repeat_action_probability")
            == expected
        )
    assert find_equivalent_seeds(manifest, range(30)) == list(range(30))


@pytest.mark.parametrize(
    ("arguments", "max_steps"), [({"max_episode_steps": 9}, 9), ({"max_num_frames_per_episode": 80}, 20)]
)
def test_a_limit_in_the_arguments_truncates_episodes(arguments, max_steps):
    runner = EpisodeRunner(make_env_manifest(**arguments).state_spec, seed=0)
    for _ in range(max_steps):
        runner.step(0)
    assert runner.truncated


def test_a_random_frameskip_is_rejected_with_the_parameter_name():
    with pytest.raises(FreshError, match="frameskip"):
        make_env_manifest(frameskip=[2, 5])

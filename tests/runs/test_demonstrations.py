import warnings

import gymnasium as gym
import minari
import numpy as np
import pytest
from typer.testing import CliRunner

from freshrl.cli.app import app
from freshrl.contracts.array_dict import IMAGE, VECTOR
from freshrl.contracts.errors import FreshError
from freshrl.labeling.labeler_rows import list_labelers
from freshrl.runs.demonstrations import import_demonstrations
from live_play import read_demonstrated_actions, read_play_rows

DATASET_ID = "test/expert-v0"


@pytest.fixture(autouse=True)
def isolate_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def create_dataset(env_id, *episode_actions):
    """One episode for each list of actions, with random observations. Returns those."""
    env, buffers = gym.make(env_id), []
    for actions in episode_actions:
        flags = [False] * len(actions)
        observations = np.array([env.observation_space.sample() for _ in range(len(actions) + 1)])
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations=observations,
                actions=np.array(actions, env.action_space.dtype),
                rewards=[0] * len(actions),
                terminations=flags,
                truncations=[*flags[1:], True],
            )
        )
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers(DATASET_ID, buffers, env=env, jpeg_encoding=False)
    return [buffer.observations for buffer in buffers]


def test_episodes_become_demonstrations_once_and_spend_no_budget(make_run):
    run, actions = make_run("CartPole-v1"), [0, 1, 1] * 25
    observations, _ = create_dataset("CartPole-v1", actions, [1, 0])
    run.moderation.set_budget(1)
    arguments = ["demos", "import", str(run.location.run_directory), DATASET_ID]
    assert "Imported 75 steps" in CliRunner().invoke(app, [*arguments, "--episodes=1"]).output
    assert import_demonstrations(run.location.run_directory, DATASET_ID) == (f"minari:{DATASET_ID}", 2, 75)
    assert import_demonstrations(run.location.run_directory, DATASET_ID)[1:] == (0, 77)
    with run.database.read() as connection:  # a qualifying labeler's weight is limited once the run has gold
        assert [labeler.status for labeler in list_labelers(connection, run.manifest.run)] == ["active"]
    rows = read_play_rows(run)
    assert [(row.verdict, row.step, row.last_step) for row in rows] == [
        ("good", 0, 63),
        ("good", 0, 10),
        ("good", 0, 1),
    ]
    assert read_demonstrated_actions(run) == [*actions, 1, 0]
    second_clip = run.read_clip(rows[1].clip)
    assert (second_clip.observations[VECTOR] == observations[64:75]).all()
    assert (second_clip.earlier_observations[VECTOR] == observations[61:64]).all()
    assert second_clip.header.earlier_actions == actions[32:64]


def test_a_banned_dataset_leaves_training_and_cannot_be_imported_again(make_run):
    run = make_run("Pendulum-v1")
    create_dataset("Pendulum-v1", [[0.5], [-3]])
    import_demonstrations(run.location.run_directory, DATASET_ID)
    assert read_demonstrated_actions(run) == [[0.5], [-2]]
    run.moderation.ban_labeler(*run.moderation.find_labeler_ids(f"minari:{DATASET_ID}"))
    assert [(label.weight, label.banned) for label in run.get_published_labels()] == [(0, True)]
    with pytest.raises(FreshError, match="is banned"):
        import_demonstrations(run.location.run_directory, DATASET_ID)


def test_atari_actions_map_to_the_subset_of_the_run(make_run):
    run = make_run("bowling")
    observations, _ = create_dataset("ALE/Bowling-v5", [3, 1], [4])
    with pytest.raises(FreshError, match=r"episode 1 .* the action UPFIRE"):
        import_demonstrations(run.location.run_directory, DATASET_ID)
    assert read_play_rows(run) == []
    import_demonstrations(run.location.run_directory, DATASET_ID, max_episodes=1)
    clip = run.read_clip(read_play_rows(run)[0].clip)
    assert clip.actions.tolist() == [3, 1] and (clip.rgb_frames[0] == observations[0]).all()
    assert (clip.observations[IMAGE] == observations[:2]).all()


@pytest.mark.parametrize(
    ("env_id", "actions", "dataset_id", "message"),
    [
        ("CartPole-v1", [0], "test/missing-v0", "is not on this machine"),
        ("CartPole-v1", [0], "../outside", "an id looks like"),
        ("MountainCar-v0", [0], DATASET_ID, r"action space Discrete\(3\); expected the run's Discrete\(2\)"),
        ("CartPole-v0", [0], DATASET_ID, "is of CartPole-v0, but this run is of CartPole-v1"),
        ("CartPole-v1", [0, 7], DATASET_ID, "episode 0 .* is invalid"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_an_unusable_dataset_is_refused_with_the_cause(make_run, env_id, actions, dataset_id, message):
    run = make_run("CartPole-v1")
    create_dataset(env_id, actions)
    with pytest.raises(FreshError, match=message):
        import_demonstrations(run.location.run_directory, dataset_id)
    assert run.store.list_keys("clips") == []


def test_an_erased_dataset_can_be_imported_again(make_run):
    run = make_run("CartPole-v1")
    create_dataset("CartPole-v1", [0, 1])
    import_demonstrations(run.location.run_directory, DATASET_ID)
    run.moderation.erase_labeler(*run.moderation.find_labeler_ids(f"minari:{DATASET_ID}"))
    assert import_demonstrations(run.location.run_directory, DATASET_ID)[1:] == (2, 0)
    assert sorted(label.weight for label in run.get_published_labels()) == [0, 1]

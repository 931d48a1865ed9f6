import minari
import numpy as np

from command_line import get_cli_output, run_cli
from freshrl.contracts.array_dict import IMAGE


def store_chunks(run, chunk_count, missing_indices=()):
    for index, key in enumerate(run.store_random_chunks(chunk_count)):
        if index not in missing_indices:
            run.run_stats.add_chunk(key, 0, [])


def test_minari_loads_whole_episodes_and_a_gap_ends_one(make_run, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    run = make_run()
    store_chunks(run, 4, missing_indices=[2])
    assert "384 steps" in get_cli_output("dataset", run.location.run_directory, "toy/random-v0")
    episodes = list(minari.load_dataset("toy/random-v0").iterate_episodes())
    # Each of 4 games played 128 steps in episodes of 25, and steps 64 to 96 are lost.
    assert sorted(map(len, episodes)) == sorted([25, 25, 14, 4, 25, 3] * 4)
    for episode in episodes:
        newest = episode.observations["frames"][:, -1]
        assert (np.diff(newest[:, 3]) == 1).all() and len(set(newest[:, 4])) == 1
        assert (episode.rewards == (episode.actions == newest[:-1, :3].argmax(1))).all()
        assert (episode.terminations ^ episode.truncations).tolist() == [False] * (len(episode) - 1) + [True]
    assert "already exists" in run_cli("dataset", run.location.run_directory, "toy/random-v0").stderr


def test_atari_frames_come_back_exact(make_run, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    run = make_run("skiing", view__frames=3)
    store_chunks(run, 1)
    get_cli_output("dataset", run.location.run_directory, "skiing-v0")
    [key] = run.store.list_keys("chunks")
    assert (
        minari.load_dataset("skiing-v0")[0].observations["frames"][:, -1] == run.read_chunk(key).frames[IMAGE][2:35]
    ).all()

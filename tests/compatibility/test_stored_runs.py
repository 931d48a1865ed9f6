"""What a release stored opens whole in this version."""

import json
import shutil
from pathlib import Path

import pytest

from command_line import get_cli_status
from compatibility.create_fixture import compute_network_outputs
from freshrl.fnn_trainer.label_sync import LabelSynchronizer
from freshrl.labeling.label_files.exporter import export_labels
from freshrl.labeling.label_files.importer import import_labels
from freshrl.labeling.moderation import LabelerModeration
from freshrl.labeling.tables import labelers
from freshrl.learner.service import LearnerService
from freshrl.messaging.client import TypedBusClient
from freshrl.messaging.service import ServiceContext
from freshrl.runs.create import create_run
from freshrl.runs.location import RunLocation
from freshrl.runs.minari_export import join_episodes, read_chunks
from freshrl.storage.run_stats import RunStatsRepository
from polling import wait_until


@pytest.mark.parametrize("name", ["format-1", "schema-2", "release-0.5.0"])
def test_stored_run_keeps_its_status_weights_replay_and_labels(name, tmp_path, rng):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.tar.xz"), tmp_path)
    expected, run_location = (
        json.loads((tmp_path / "expected.json").read_text()),
        RunLocation.from_directory(tmp_path / "sample"),
    )
    assert get_cli_status(run_location.run_directory).items() >= expected["status"].items()
    assert compute_network_outputs(run_location.run_directory) == pytest.approx(
        expected["outputs"], rel=0.05, abs=0.02
    )  # bfloat16 may be in use

    manifest, store = run_location.read_manifest(), run_location.open_store()
    context = ServiceContext(manifest, TypedBusClient(run_location.open_bus(manifest.run)), store)
    learner = LearnerService(context, RunStatsRepository(run_location.open_database(), manifest.run), 2, rng)
    assert learner.trainer.update_count == expected["status"]["updates"]
    wait_until(
        lambda: learner.step() is not None and learner.trainer.replay.transition_count >= expected["status"]["steps"]
    )
    learner.trainer.update()

    export_labels(*run_location.open(), tmp_path / "labels.zip")
    assert import_labels(*run_location.open(), tmp_path / "labels.zip") == (0, 0, expected["status"]["labels"])
    [owner] = LabelerModeration(run_location.open_database(), manifest.run).get_report().labelers
    assert (owner.standing, owner.answered) == ("owner", expected["status"]["labels"])
    chunks = read_chunks(manifest, store, store.list_keys("chunks"))
    segments = [segment for episode in join_episodes(chunks, manifest.settings.view.frames) for segment in episode]
    assert sum(len(segment.steps["action"]) for segment in segments) >= expected["status"]["steps"]

    for _source in "the saved buffer", "the clips":
        labels = LabelSynchronizer(manifest, store)
        labels.restore(trained_revision=0)
        assert sum(labels.buffer.count_labels()) == expected["status"]["labels"] > 0
        shutil.rmtree(run_location.run_directory / "store" / "buffer", ignore_errors=True)


@pytest.mark.parametrize("name", ["format-1", "schema-2", "release-0.5.0"])
def test_migration_gives_stored_labelers_pseudonyms(name, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.tar.xz"), tmp_path)
    with RunLocation.from_directory(tmp_path / "sample").open_database().read() as connection:
        assert connection.execute(labelers.select()).one().pseudonym.startswith("participant-")


@pytest.mark.parametrize("name", ["format-1", "schema-2", "release-0.5.0"])
def test_stored_run_matches_the_builtin_environment_file(name, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.tar.xz"), tmp_path)
    expected = RunLocation.from_directory(tmp_path / "sample").read_manifest()
    assert create_run("bowling", tmp_path / "sample") == expected

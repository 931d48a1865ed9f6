import json

import pytest
from typer.testing import CliRunner

from freshrl.cli.app import app
from freshrl.contracts import object_keys
from freshrl.contracts.experience import EpisodeSummary
from freshrl.contracts.messages import ChunkReady
from freshrl.contracts.score_format import format_score
from freshrl.storage.leader_lease import LeaderLease
from polling import wait_until


def invoke(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), **options)


def list_run_names(parent_directory):
    runs = json.loads(invoke("list", parent_directory, "--json", catch_exceptions=False).stdout)
    return [run["run"].rpartition("/")[2] for run in runs]


def test_delete_removes_objects_rows_queues_and_files(run_location, make_run, run_directory):
    run = make_run()
    run.enqueue_placeholder_clips(1)
    run.bus_client.send(ChunkReady(key=run.store_random_chunks(1)[0]))
    assert invoke("delete", run_directory, input="n\n").exit_code == 1
    assert run_directory.name in list_run_names(run_directory.parent)
    assert invoke("delete", run_directory, input="y\n", catch_exceptions=False).exit_code == 0
    assert run_directory.name not in list_run_names(run_directory.parent)
    assert not any(map(run.store.list_keys, object_keys.PREFIXES)) and not run.run_stats.exists()
    if run_location.backends.bus:
        run.buses.append(bus := run_location.open_bus(run.manifest.run))
        bus.publish(ChunkReady.topic, b"after the deletion")
        assert wait_until(lambda: bus.receive(ChunkReady.topic)).body == b"after the deletion"
    else:
        assert not run_directory.exists()


def test_delete_keeps_other_files(make_run, run_directory):
    make_run()
    (run_directory / "notes.txt").write_text("notes")
    assert "kept these other files: notes.txt" in invoke("delete", run_directory, "--yes").output
    assert "is not a run" in str(invoke("delete", run_directory, "--yes").exception)
    assert [path.name for path in run_directory.iterdir()] == ["notes.txt"]


def test_delete_refuses_a_running_run(make_run, run_directory):
    run = make_run()
    with run.location.lock():
        assert "already running" in str(invoke("delete", run_directory, "--yes").exception)
    assert LeaderLease(run.database, run.manifest.run, "learner", ttl_seconds=600).try_acquire()
    assert "is running" in str(invoke("delete", run_directory, "--yes").exception)
    assert run.location.read_manifest() == run.manifest


def test_list_reports_a_damaged_run_and_continues(make_run, run_directory, tmp_path):
    make_run().run_stats.add_chunk("chunks/a.zst", 1200, [EpisodeSummary(score=0.4, steps=1, guided=False)])
    (tmp_path / "damaged/store").mkdir(parents=True)
    (tmp_path / "damaged/store/manifest.json").write_text("{}")
    result = invoke("list", tmp_path)
    assert result.stdout.splitlines()[1].split()[2:] == ["1,200", "0", "0.4"] and "damaged" in result.stderr
    assert "training score  0.4\n" in invoke("status", run_directory).output


@pytest.mark.parametrize("group", [[], ["crowd"], ["labels"], ["links"], ["dead-letters"]])
def test_help_truncates_no_description(group):
    assert "..." not in invoke(*group, "--help").output.partition("Commands:")[2]


def test_shell_completion_completes_a_command():
    variables = {"_FRESHRL_COMPLETE": "complete_bash", "COMP_WORDS": "freshrl sta", "COMP_CWORD": "1"}
    assert invoke(env=variables, prog_name="freshrl").output.split() == ["status"]


@pytest.mark.parametrize(
    ("score", "expected"), [(0.4, "0.4"), (-0.001234, "-0.00123"), (25, "25.0"), (-1234.56, "-1,234.6"), (-0.0, "0.0")]
)
def test_score_keeps_its_significant_digits(score, expected):
    assert format_score(score) == expected


def test_delete_refuses_a_local_run_while_the_servers_are_selected(make_run, run_directory):
    run = make_run()
    result = invoke("delete", run_directory, "--yes", env={"FRESHRL_STORE": "s3://bucket"})
    assert "holds a local run" in str(result.exception)
    assert run.location.read_manifest() == run.manifest

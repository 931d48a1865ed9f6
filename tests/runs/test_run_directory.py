"""A run's directory: its permissions, an interrupted creation, and corrupt SQLite files."""

import os
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest
from typer.testing import CliRunner

from command_line import get_cli_output, run_cli
from freshrl.cli.app import app
from freshrl.contracts.errors import BackendUnavailableError, FreshError
from freshrl.runs.location import RunLocation
from freshrl.runs.transfer import move_run
from in_process_run import make_manifest

PAGE_BYTES = 4096


@pytest.fixture(autouse=True)
def default_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def create_toy_run(run_directory):
    template, run_location = make_manifest(), RunLocation.from_directory(run_directory)
    manifest = run_location.create(template.env, template.settings)
    run_location.open_bus(manifest.run).close()
    with closing(sqlite3.connect(run_directory / "state.sqlite")) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return run_location


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("exists", [False, True])
def test_new_run_is_private(run_directory, exists):
    if exists:
        run_directory.mkdir()
    create_toy_run(run_directory)
    assert [get_mode(run_directory / name) for name in (".", "store", "state.sqlite")] == [0o700, 0o700, 0o600]


@pytest.mark.parametrize(("mode", "expected_mode"), [(0o755, 0o700), (0o555, 0o500)])
def test_stored_run_becomes_private_when_its_owner_opens_it(run_directory, mode, expected_mode):
    run_location = create_toy_run(run_directory)
    run_directory.chmod(mode)
    run_location.read_manifest()
    assert get_mode(run_directory) == expected_mode


def test_another_users_run_loads_and_keeps_its_mode(run_directory, monkeypatch):
    run_location = create_toy_run(run_directory)
    run_directory.chmod(0o755)
    monkeypatch.setattr(os, "geteuid", lambda: run_directory.stat().st_uid + 1)
    assert run_location.get_status().steps == 0 and get_mode(run_directory) == 0o755


def test_directory_that_is_not_a_run_keeps_its_mode(run_directory):
    run_directory.mkdir()
    assert RunLocation.from_directory(run_directory).find_manifest() is None and get_mode(run_directory) == 0o755


def test_run_moved_from_the_servers_is_private(run_directory, server_environment):
    template, run_location = make_manifest(), RunLocation.from_directory(run_directory)
    run_location.create(template.env, template.settings)
    move_run(run_location, to_servers=False)
    assert get_mode(run_directory) == 0o700


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("function", ["os.fsync", "alembic.op.create_index"])
def test_interrupted_creation_can_be_repeated(run_directory, function, signal_number):
    script = (
        "import os, signal, alembic.op; from freshrl.cli.app import main; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"{function} = lambda *_, **__: signal.raise_signal({int(signal_number)}); main()"
    )
    arguments = ["init", "toy_envs:ContextualBandit-v0", "--dir", str(run_directory)]
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode in (130, -signal.SIGKILL)
    get_cli_output(*arguments)
    assert RunLocation.from_directory(run_directory).get_status().steps == 0


def test_store_with_objects_and_no_manifest_is_rejected(run_directory):
    run_location = create_toy_run(run_directory)
    run_location.open_store().put("clips/a.zst", b"clip")
    run_location.open_store().delete("manifest.json")
    with pytest.raises(FreshError, match="is not empty"):
        run_location.validate_directory_is_empty()


def overwrite_page(data, index):
    return data[: index * PAGE_BYTES] + b"\xff" * PAGE_BYTES + data[(index + 1) * PAGE_BYTES :]


CORRUPTIONS = {
    "garbage": lambda _: b"not a database" * 999,
    "one byte": lambda data: data[:1],
    "half": lambda data: data[: len(data) // 2],
    "last bytes": lambda data: data[:-10],
    "middle page": lambda data: overwrite_page(data, len(data) // PAGE_BYTES // 2),
    "schema": lambda data: data.replace(b"CREATE TABLE", b"CREATE \xff\xfeBLE"),
    "empty": lambda _: b"",
}
DATABASE_COMMANDS = [
    "status {run}",
    "init toy_envs:ContextualBandit-v0 --dir {run}",
    "run toy_envs:ContextualBandit-v0 --dir {run} --port 0",
    "label {run} --port 0",
    "invite {run} --name ann",
    "crowd list {run}",
    "labels export {run} {run}.csv",
    "dataset {run} lights/test-v0",
    "report {run} --out {run}.html",
]
BUS_COMMANDS = ["dead-letters list {run}", "dead-letters retry {run}", "init toy_envs:ContextualBandit-v0 --dir {run}"]


@pytest.mark.parametrize(
    ("name", "corruption"),
    [("state.sqlite", kind) for kind in CORRUPTIONS]
    + [("bus.sqlite", kind) for kind in CORRUPTIONS if kind != "empty"],
)
def test_commands_report_a_corrupt_file_without_changing_it(run_directory, name, corruption):
    create_toy_run(run_directory)
    path = run_directory / name
    corrupt_bytes = CORRUPTIONS[corruption](path.read_bytes())
    path.unlink()
    path.write_bytes(corrupt_bytes)
    for command in DATABASE_COMMANDS if name == "state.sqlite" else BUS_COMMANDS:
        error = CliRunner().invoke(app, command.format(run=run_directory).split()).exception
        assert isinstance(error, FreshError) and not isinstance(error, BackendUnavailableError), (command, error)
        assert str(error).startswith(f"{path} is corrupt") and "\n" not in str(error)
        assert path.read_bytes() == corrupt_bytes


@pytest.mark.parametrize("name", ["state.sqlite", "bus.sqlite"])
def test_service_does_not_wait_for_a_corrupt_file(run_directory, name):
    create_toy_run(run_directory)
    (run_directory / name).write_bytes(b"not a database" * 999)
    process = run_cli("serve", "labeling", "--run", run_directory, "--port", 0, "--wait")
    assert process.returncode == 1 and process.stderr.startswith(f"freshrl: {run_directory / name} is corrupt")


def test_write_ahead_log_of_empty_database_is_kept(run_directory):
    run_location = create_toy_run(run_directory)
    (run_directory / "state.sqlite").write_bytes(b"")
    (run_directory / "state.sqlite-wal").write_bytes(b"committed labels")
    with pytest.raises(FreshError, match="it is empty"):
        run_location.open()
    assert (run_directory / "state.sqlite-wal").read_bytes() == b"committed labels"


def test_bus_with_the_journal_of_a_killed_writer_opens(run_directory):
    run_location = create_toy_run(run_directory)
    script = (
        "import os, sqlite3, sys; connection = sqlite3.connect(sys.argv[1]); "
        "connection.executescript('PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1; BEGIN; "
        "CREATE TABLE padding AS SELECT zeroblob(1000000)'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, run_directory / "bus.sqlite"], check=True)
    assert (run_directory / "bus.sqlite-journal").exists()
    with closing(run_location.open_bus("test")) as bus:
        assert bus.list_dead_letters() == []


def test_corruption_after_opening_names_the_database(run_directory):
    run_location = create_toy_run(run_directory)
    database, path = run_location.open_database(), run_directory / "state.sqlite"
    database.close()
    path.write_bytes(path.read_bytes()[:PAGE_BYTES])
    with pytest.raises(FreshError, match=r"state\.sqlite is corrupt"), database.read() as connection:
        connection.exec_driver_sql("SELECT * FROM answers")

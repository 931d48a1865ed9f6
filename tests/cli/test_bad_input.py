"""Invalid input gives a one-line error that names its cause, and changes no file."""

import socket

import pytest

from command_line import get_cli_output, run_cli
from local_servers import find_free_port


def read_files(directory):
    paths = [path for path in directory.rglob("*") if not path.name.endswith(("-wal", "-shm"))]
    return {path: path.is_file() and path.read_bytes() for path in paths}


def get_cli_error(directory, *arguments):
    expected_files, process = read_files(directory), run_cli(*arguments, cwd=directory)
    assert process.returncode == 1, process.stderr
    assert process.stderr.startswith("freshrl: ") and process.stderr.count("\n") == 1, process.stderr
    assert read_files(directory) == expected_files
    return process.stderr


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("run bolwing", "unknown environment 'bolwing'"),
        ("run no_such_module:Env-v0", "no_such_module"),
        ("run bowling --teacher coach", "no teacher 'coach'"),
        ("run bowling --set learner.bacth=8", "did you mean learner.batch"),
        ("run bowling --set learner.batch=many", "bad value 'many' for learner.batch"),
        ("run bowling --set labeling.strategy=dobut", "labeling.strategy='dobut' is unknown; expected doubt, rounds"),
        ("run bowling --set labeling.strategy=no_such_module:Strategy", "cannot import labeling.strategy="),
        ("run bowling --config absent.toml", "absent.toml: No such file"),
        ("run bowling --preset paper --teacher scripted --labels 5", "waits for 500 labels"),
        ("run bowling --preset papre", "unknown preset"),
        ("run bowling --labels 5", "need --teacher"),
        ("run bowling --dir photos", "is not a run and is not empty"),
        ("run bowling --dir photos/cat.jpg", "is a file"),
        ("status photos", "photos is not a run"),
        ("evaluate absent", "absent is not a run"),
        ("serve learner --run photos", "photos is not a run"),
        ("teach scripted --url nonsense", "must be a link"),
    ],
)
def test_invalid_argument(tmp_path, command, expected_message):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/cat.jpg").write_bytes(b"cat")
    assert expected_message in get_cli_error(tmp_path, *command.split())


def test_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"port {port} of 127.0.0.1: Address already in use" in get_cli_error(
            tmp_path, "run", "bowling", "--port", port
        )


def test_conflicting_or_corrupt_existing_run(tmp_path, run_directory):
    get_cli_output("init", "bowling", "--dir", run_directory, "--seed", 1)
    assert "seed is 1, not 2" in get_cli_error(tmp_path, "run", "bowling", "--dir", run_directory, "--seed", 2)
    assert "holds a run of bowling, not skiing" in get_cli_error(tmp_path, "run", "skiing", "--dir", run_directory)
    assert "no feedback network" in get_cli_error(tmp_path, "evaluate", run_directory, "--policy", "fnn")
    (run_directory / "state.sqlite").write_bytes(b"not a database" * 99)
    assert "file is not a database" in get_cli_error(tmp_path, "status", run_directory)
    (run_directory / "store/manifest.json").write_text('{"format": 2}')
    assert "damaged, or from a newer freshrl" in get_cli_error(tmp_path, "status", run_directory)


@pytest.mark.parametrize(
    ("variable", "value", "expected_message"),
    [
        ("FRESHRL_BUS", "amqp://u:secret@127.0.0.1:{port}/", "cannot reach RabbitMQ at 127.0.0.1:{port}"),
        ("FRESHRL_BUS", "redis://u:secret@127.0.0.1", "FRESHRL_BUS must begin with amqp://"),
        ("FRESHRL_DATABASE", "postgresql://u:secret@127.0.0.1:{port}/db", "PostgreSQL at 127.0.0.1:{port}"),
        ("FRESHRL_BUS", "amqp://u:1/secret@127.0.0.1:{port}/", "percent-encode"),
        ("FRESHRL_DATABASE", "postgresql://u:p@secret@127.0.0.1:{port}/db", "percent-encode"),
        ("FRESHRL_STORE", "s3://bucket", "cannot reach the S3 store at http://127.0.0.1:{port}"),
    ],
)
def test_unreachable_server(tmp_path, monkeypatch, variable, value, expected_message):
    port = find_free_port()
    monkeypatch.setenv("FRESHRL_S3_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "u")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv(variable, value.format(port=port))
    message = get_cli_error(tmp_path, "run", "bowling")
    assert expected_message.format(port=port) in message and "secret" not in message


def test_unreachable_labeling_service(tmp_path):
    message = get_cli_error(
        tmp_path, "teach", "scripted", "--url", f"http://127.0.0.1:{find_free_port()}/label/secret/"
    )
    assert "cannot reach the labeling service" in message and "secret" not in message


@pytest.mark.parametrize(
    ("variable", "expected_message"),
    [
        ("FRESHRL_BUS", "refused the credentials"),
        ("FRESHRL_DATABASE", "password authentication failed"),
        ("AWS_SECRET_ACCESS_KEY", "refused the credentials"),
    ],
)
def test_wrong_credentials(tmp_path, monkeypatch, server_environment, variable, expected_message):
    monkeypatch.setenv(
        variable, server_environment[variable].replace(server_environment["AWS_SECRET_ACCESS_KEY"], "mistyped")
    )
    message = get_cli_error(tmp_path, "run", "bowling")
    assert expected_message in message and "mistyped" not in message


def test_run_opened_with_another_database(tmp_path, run_directory, monkeypatch, server_environment):
    get_cli_output("init", "bowling", "--dir", run_directory)
    monkeypatch.delenv("FRESHRL_DATABASE")
    assert "set FRESHRL_DATABASE" in get_cli_error(tmp_path, "run", "bowling", "--dir", run_directory)

"""PostgreSQL URLs, shared databases and failover."""

import secrets
import socket
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa
from alembic import command, config

from freshrl.contracts.errors import BackendUnavailableError, FreshError
from freshrl.storage import postgres
from freshrl.storage.database import SCHEMA_REVISION, Database
from freshrl.storage.direct_execution import fetch_first
from freshrl.storage.run_stats import RunStatsRepository
from local_servers import find_free_port


@pytest.fixture
def database_url(servers):
    """The URL of an empty schema, which its `options` parameter selects."""
    url, schema = servers.environment["FRESHRL_DATABASE"], f"schema_{secrets.token_hex(4)}"
    execute_sql(url, f"CREATE SCHEMA {schema}")
    return f"{url}?options=-csearch_path%3D{schema}"


def execute_sql(url, statement):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def test_startup_packet_has_only_parameters_that_a_pooler_accepts():
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        url = f"postgresql://u@127.0.0.1:{listener.getsockname()[1]}/db?sslmode=disable&gssencmode=disable"
        result = pool.submit(Database, url)
        with listener.accept()[0] as client:
            packet = client.recv(1 << 16)
        assert isinstance(result.exception(), BackendUnavailableError)
    assert packet[8:] == b"user\0u\0database\0db\0\0"


def test_idle_timeout_is_set_only_inside_a_transaction(database_url):
    statement = sa.text("SHOW idle_in_transaction_session_timeout")
    with closing(Database(database_url)) as database:
        with database.write() as connection:
            assert connection.scalar(statement) == "15s"
        with database.read() as connection:
            assert connection.scalar(statement) == "0"


@pytest.mark.parametrize("open_connection", [Database.read, Database.write])
def test_direct_execution_reports_a_lost_connection_and_recovers(database_url, open_connection):
    statement = sa.select(sa.func.pg_backend_pid().label("pid"))
    with closing(Database(database_url)) as database:
        with pytest.raises(BackendUnavailableError), open_connection(database) as connection:
            pid = fetch_first(connection, statement, {}).pid
            execute_sql(database_url, f"SELECT pg_terminate_backend({pid}, 5000)")
            fetch_first(connection, statement, {})
        with open_connection(database) as connection:
            assert fetch_first(connection, statement, {}).pid != pid


def test_url_parameters_override_the_defaults(database_url):
    with closing(Database(f"{database_url}&connect_timeout=9")) as database, database.read() as connection:
        assert connection.connection.driver_connection.info.get_parameters()["connect_timeout"] == "9"
        assert connection.scalar(sa.text("SELECT current_schema()")).startswith("schema_")


def test_version_table_of_another_application_is_ignored(database_url):
    execute_sql(database_url, "CREATE TABLE alembic_version AS SELECT 'f3a9c1' AS version_num")
    for _ in range(2):
        Database(database_url).close()
    assert execute_sql(database_url, "TABLE alembic_version") == [("f3a9c1",)]
    execute_sql(database_url, "UPDATE freshrl_version SET version_num = '9999'")
    with pytest.raises(FreshError, match="newer freshrl"):
        Database(database_url)


def test_table_of_another_application_is_named_in_the_error(database_url):
    execute_sql(database_url, "CREATE TABLE runs (id int)")
    with pytest.raises(FreshError, match=r'"runs" already exists.*its own database or schema'):
        Database(database_url)


def test_database_of_release_0_5_is_migrated(database_url):
    engine = sa.create_engine("postgresql+psycopg://", connect_args=postgres.parse_url(database_url))
    with engine.begin() as connection:
        alembic_config = config.Config(attributes={"connection": connection})
        alembic_config.set_main_option("script_location", "freshrl.storage:migrations")
        command.upgrade(alembic_config, "0002")
        connection.execute(sa.text("ALTER TABLE freshrl_version RENAME TO alembic_version"))
    engine.dispose()
    Database(database_url).close()
    assert execute_sql(database_url, "TABLE alembic_version") == [(SCHEMA_REVISION,)]


def test_system_certificates_verify_the_server(database_url, servers, monkeypatch):
    url = f"{database_url}&sslrootcert=system"
    with pytest.raises(BackendUnavailableError, match="certificate verify failed"):
        Database(url)
    with pytest.raises(FreshError, match="requires sslmode=verify-full"):
        Database(f"{url}&sslmode=require")
    # Not SSL_CERT_FILE, which psycopg's own OpenSSL would also read.
    verify_paths = postgres.ssl.get_default_verify_paths()._replace(
        cafile=str(servers.processes["postgres"].directory / "ca.crt")
    )
    monkeypatch.setattr(postgres.ssl, "get_default_verify_paths", lambda: verify_paths)
    Database(url).close()


def test_unreachable_host_is_skipped(database_url):
    Database(database_url.replace("@", f"@127.0.0.1:{find_free_port()},")).close()


def test_read_only_connections_are_discarded(database_url):
    with closing(Database(database_url)) as database:
        with database.read() as first, database.read() as second:
            for connection in first, second:
                connection.execute(sa.text("SET default_transaction_read_only = on"))
        repository = RunStatsRepository(database, "run")
        with pytest.raises(BackendUnavailableError, match="read-only"):
            repository.insert_run()
        repository.insert_run()
        assert repository.exists()


@pytest.mark.parametrize("url_suffix", ["%zz@127.0.0.1:1/db", "@127.0.0.1:1/db?unknown=1", "%ff@127.0.0.1:1/db"])
def test_invalid_url_is_rejected_without_its_password(url_suffix):
    url = f"postgresql://u:hunter{url_suffix}"
    with pytest.raises(FreshError, match="not a valid PostgreSQL URL") as error:
        Database(url)
    assert "hunter" not in "".join(traceback.format_exception(error.value))

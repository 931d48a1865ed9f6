"""Contract tests for `Database` and its repositories, run against SQLite, PostgreSQL and PgBouncer."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from freshrl.contracts.errors import FreshError
from freshrl.contracts.experience import EpisodeSummary
from freshrl.labeling import tables
from freshrl.storage import leader_lease, run_stats
from freshrl.storage.database import Database, get_version_table
from freshrl.storage.run_status import read_status
from in_process_run import make_manifest


def test_migrated_schema_matches_the_table_definitions(run_location):
    with run_location.open_database().read() as connection:
        metadata = [tables.metadata, leader_lease.metadata, run_stats.metadata]
        context = MigrationContext.configure(connection, opts={"version_table": get_version_table(connection)})
        assert compare_metadata(context, metadata) == []


def test_newer_schema_revision_is_rejected(tmp_path):
    with Database(tmp_path / "db").write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(FreshError, match="newer freshrl"):
        Database(tmp_path / "db")


def test_failed_transaction_is_rolled_back(run_location):
    database = run_location.open_database()
    with pytest.raises(ZeroDivisionError), database.write() as connection:
        connection.execute(run_stats.runs.insert().values(run=run_location.run_directory.name))
        raise ZeroDivisionError
    assert not run_stats.RunStatsRepository(database, run_location.run_directory.name).exists()


def test_concurrent_transactions_of_several_clients_are_serialized(run_location):
    """Each statement runs often enough for psycopg to prepare it, which a transaction pooler does not support."""
    leases, run = leader_lease.leases, run_location.run_directory.name
    leader_lease.LeaderLease(run_location.open_database(), run, "learner").try_acquire()

    def increment_epoch(_):
        with closing(run_location.open_database()) as database:
            for _ in range(10):
                with database.write() as connection:
                    epoch = connection.scalar(sa.select(leases.c.epoch).filter_by(run=run).with_for_update())
                    connection.execute(leases.update().filter_by(run=run).values(epoch=epoch + 1))
        return epoch + 1

    with ThreadPoolExecutor(6) as pool:
        assert max(pool.map(increment_epoch, range(6))) == 1 + 6 * 10


def test_chunks_are_counted_once_and_guided_episodes_are_not_scored(run_location):
    manifest = make_manifest()
    repository = run_stats.RunStatsRepository(
        run_location.open_database(), run_location.create(manifest.env, manifest.settings).run
    )
    episodes = [EpisodeSummary(score=30, steps=9, guided=False), EpisodeSummary(score=240, steps=9, guided=True)]
    for key in "chunks/b", "chunks/a", "chunks/b":
        repository.add_chunk(key, 100, episodes)
    status = run_location.get_status()
    assert (status.steps, status.episodes, status.training_score) == (200, 4, 30)
    assert status == read_status(run_location.read_manifest(), run_location.open_database())
    assert repository.list_chunk_keys() == ["chunks/b", "chunks/a"]

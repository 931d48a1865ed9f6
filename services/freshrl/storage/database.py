"""The SQL database, SQLite or PostgreSQL, migrated to the current schema when opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, InterfaceError, InternalError, OperationalError

from freshrl.contracts.errors import BackendUnavailableError, FreshError
from freshrl.storage.sqlite_integrity import CorruptDatabaseError, is_corruption

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

SCHEMA_REVISION = "0006"
MIGRATION_LOCK_ID = 0x66726C
DUPLICATE_TABLE_SQLSTATE, DEADLOCK_SQLSTATE = "42P07", "40P01"

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
"""Type of an auto-incrementing key. SQLite auto-increments only a primary key of type INTEGER."""


class DeadlockError(BackendUnavailableError):
    """PostgreSQL rolled the transaction back to resolve a deadlock."""


class Database:
    def __init__(self, location: str | Path) -> None:
        """`location` is a PostgreSQL URL or the path of a SQLite file."""
        self._location = location
        self._is_sqlite = isinstance(location, Path)
        if isinstance(location, Path):
            self._description = f"the database {location}"
            url = sa.URL.create("sqlite", database=str(location))
            self._engine = sa.create_engine(url, connect_args={"timeout": 10, "isolation_level": None})
            sa.event.listen(self._engine, "connect", _configure_sqlite_connection)
            # SQLite has no row locks: the database lock of BEGIN IMMEDIATE replaces FOR UPDATE.
            self._begin_statement = "BEGIN IMMEDIATE"
        else:
            from freshrl.storage import postgres  # slow to import

            parameters = postgres.parse_url(location)
            self._description = f"PostgreSQL at {postgres.format_addresses(parameters)}"
            self._engine = postgres.create_engine(parameters)
            self._begin_statement = postgres.BEGIN_STATEMENT
        self._migrate()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Yield an autocommit connection. A transaction would add two round trips."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except (OperationalError, InterfaceError, InternalError) as error:
            is_deadlock = getattr(error.orig, "sqlstate", None) == DEADLOCK_SQLSTATE
            error_type = DeadlockError if is_deadlock else BackendUnavailableError
            raise error_type(f"cannot use {self._description}: {str(error.orig).splitlines()[0]}") from error
        except DBAPIError as error:
            if is_corruption(error.orig):
                raise CorruptDatabaseError(Path(self._location), error.orig) from error
            raise
        except sa.exc.TimeoutError as error:
            raise BackendUnavailableError(
                f"timed out waiting for a pooled connection to {self._description}"
            ) from error

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction, which commits when the block exits without an exception."""
        with self.read() as connection, connection.begin():
            connection.exec_driver_sql(self._begin_statement)
            yield connection

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """Return a dialect-specific INSERT, which supports ON CONFLICT."""
        from sqlalchemy.dialects import postgresql, sqlite  # slow to import, and `freshrl status` inserts nothing

        return sqlite.insert(table) if self._is_sqlite else postgresql.insert(table)

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        try:
            with self.read() as connection:
                if sa.inspect(connection).has_table(version_table := get_version_table(connection)):
                    stored_revision = connection.scalar(sa.text(f"SELECT version_num FROM {version_table}"))
                    if stored_revision == SCHEMA_REVISION:
                        return
                    if stored_revision > SCHEMA_REVISION:
                        raise FreshError(
                            f"{self._description} has schema revision {stored_revision}, "
                            f"expected at most {SCHEMA_REVISION}: "
                            "it was written by a newer freshrl; upgrade freshrl"
                        )
            from alembic import command, config  # slow to import, and rarely needed

            with self.write() as connection:
                if not self._is_sqlite:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK_ID)))
                alembic_config = config.Config(attributes={"connection": connection})
                alembic_config.set_main_option("script_location", "freshrl.storage:migrations")
                command.upgrade(alembic_config, SCHEMA_REVISION)
        except DBAPIError as error:
            reason = str(error.orig).splitlines()[0]
            if getattr(error.orig, "sqlstate", None) == DUPLICATE_TABLE_SQLSTATE:
                reason += ". Another application uses this name: give freshrl its own database or schema"
            raise FreshError(f"cannot open {self._description}: {reason}") from error


def get_version_table(connection: sa.Connection) -> str:
    """Return the name of the table that holds the schema revision.

    A PostgreSQL database may be shared with another application, to which Alembic's default table then belongs. One
    that freshrl 0.5 created keeps the default table.
    """
    if connection.dialect.name == "sqlite":
        return "alembic_version"
    table_names = set(sa.inspect(connection).get_table_names())
    uses_default_table = "freshrl_version" not in table_names and {"labelers", "viewings"} <= table_names
    return "alembic_version" if uses_default_table else "freshrl_version"


def _configure_sqlite_connection(connection: Any, _: object) -> None:
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")

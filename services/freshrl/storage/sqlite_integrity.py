"""Detects a corrupt SQLite file without writing to it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from freshrl.contracts.errors import BackendUnavailableError, FreshError

MIN_PAGE_BYTES = 512


class CorruptDatabaseError(FreshError):
    """Not a `BackendUnavailableError`, because a retry cannot succeed."""

    remedy = "restore it from a backup. To salvage its rows instead, use the `.recover` command of sqlite3"

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"{path} is corrupt ({' '.join(str(cause).split())}). "
            f"Stop the run, move that file and its -wal and -shm files to another directory, and {self.remedy}"
        )


class CorruptBusError(CorruptDatabaseError):
    remedy = "repeat the command. The bus is then created again; it holds no labels or weights"


def is_corruption(error: BaseException | None) -> bool:
    return _get_primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def check_database_file(path: Path) -> None:
    """Raise `CorruptDatabaseError` unless `path` is an intact database with a schema."""
    if _count_tables(path, CorruptDatabaseError) == 0:
        raise CorruptDatabaseError(path, "it is empty")


def check_bus_file(path: Path) -> None:
    """Raise `CorruptBusError` unless `path` is missing, empty or intact. Opening the bus creates its schema."""
    if path.exists():
        _count_tables(path, CorruptBusError)


def _count_tables(path: Path, error_type: type[CorruptDatabaseError]) -> int | None:
    """Check every page, raising `error_type` on corruption, and return the number of schema entries.

    Return None if a killed writer left a hot journal, which only a writable connection can roll back.
    """
    if not (byte_count := path.stat().st_size):
        return 0
    if byte_count < MIN_PAGE_BYTES:  # SQLite may treat such a file as new, and delete its write-ahead log
        raise error_type(path, f"file is not a database: it has {byte_count} bytes")
    try:
        # Read-only, so that closing the connection does not checkpoint the write-ahead log into a corrupt file.
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", timeout=10, uri=True)) as connection:
            (check_result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            (table_count,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
    except UnicodeDecodeError as error:
        raise error_type(path, "its schema is not UTF-8") from error
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_READONLY_ROLLBACK:
            return None
        # SQLite reports an invalid format number in the header as SQLITE_ERROR.
        if is_corruption(error) or _get_primary_code(error) == sqlite3.SQLITE_ERROR:
            raise error_type(path, error) from error
        raise BackendUnavailableError(f"cannot open {path}: {error}") from error
    if check_result != "ok":
        raise error_type(path, check_result.splitlines()[-1])
    if byte_count % MIN_PAGE_BYTES:
        raise error_type(path, f"it is truncated to {byte_count} bytes")
    return int(table_count)


def _get_primary_code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF

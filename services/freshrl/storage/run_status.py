"""The status of a running or finished run.

This module reads a table that `freshrl.labeling` owns: the columns `run`, `labels`, `unsure`, `seconds` of `labelers`.
The query is raw SQL, so import-linter cannot see the dependency; tests/storage/test_run_status.py detects schema drift.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from freshrl.contracts.errors import BackendUnavailableError
from freshrl.contracts.manifest import RunManifest
from freshrl.storage.sqlite_integrity import check_database_file

if TYPE_CHECKING:
    from freshrl.storage.database import Database

# Raw SQL, because importing SQLAlchemy would double the run time of `freshrl status`.
# Result columns are mapped to the fields of `RunStatus` by name.
STATUS_QUERY = """
SELECT steps, episodes, updates, policy_version, fnn_version, seconds,
    (SELECT coalesce(sum(labelers.labels), 0) FROM labelers WHERE labelers.run = :run) AS labels,
    (SELECT coalesce(sum(labelers.unsure), 0) FROM labelers WHERE labelers.run = :run) AS unsure,
    (SELECT coalesce(sum(labelers.seconds), 0) / 60 FROM labelers WHERE labelers.run = :run) AS person_minutes,
    (SELECT avg(score) FROM
        (SELECT score FROM episodes WHERE run = :run AND NOT guided ORDER BY id DESC LIMIT 10) AS latest
    ) AS training_score
FROM runs WHERE run = :run
"""


class RunCounters(BaseModel):
    steps: int
    episodes: int
    updates: int
    policy_version: int
    fnn_version: int
    """Version of the feedback network that shapes the learner's rewards."""
    seconds: float
    """Total run time of the learner, across restarts."""


class RunStatus(RunCounters):
    game: str
    """Name of the environment."""
    labels: int
    """Number of accepted answers of any feedback type, except `unsure` ones."""
    unsure: int
    person_minutes: float
    """Time that all labelers spent: measured for people, and modeled for simulated teachers."""
    training_score: float | None
    """Mean environment return of the last 10 unguided training episodes, which include exploration."""


def read_status(manifest: RunManifest, database: Database) -> RunStatus:
    from sqlalchemy import text

    with database.read() as connection:
        row = connection.execute(text(STATUS_QUERY), {"run": manifest.run}).mappings().one()
    return RunStatus(game=manifest.env.name, **row)


def read_sqlite_status(manifest: RunManifest, path: Path) -> RunStatus | None:
    """Read the status from the SQLite file `path` without importing SQLAlchemy.

    Return None if the run has no row, or if the schema must be migrated first.
    """
    check_database_file(path)
    try:
        with closing(sqlite3.connect(path, timeout=10)) as connection:
            connection.row_factory = sqlite3.Row
            row = connection.execute(STATUS_QUERY, {"run": manifest.run}).fetchone()
    except sqlite3.Error as error:
        if str(error).startswith("no such column"):
            return None
        raise BackendUnavailableError(f"cannot use the database {path}: {error}") from error
    return RunStatus(game=manifest.env.name, **row) if row else None

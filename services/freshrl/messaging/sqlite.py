"""The embedded bus: durable queues in one SQLite file."""

import sqlite3
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from freshrl.contracts.errors import BackendUnavailableError
from freshrl.messaging.bus import MAX_DELIVERIES, DeadLetter
from freshrl.storage.sqlite_integrity import CorruptBusError, check_bus_file, is_corruption

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
CREATE TABLE IF NOT EXISTS messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, body BLOB NOT NULL,
    hidden_until REAL NOT NULL DEFAULT 0, deliveries INTEGER NOT NULL DEFAULT 0, dead_reason TEXT);
CREATE INDEX IF NOT EXISTS waiting ON messages (topic, id) WHERE dead_reason IS NULL;
CREATE TABLE IF NOT EXISTS notices (topic TEXT PRIMARY KEY, serial INTEGER NOT NULL, body BLOB NOT NULL);
"""
SELECT_NEXT_MESSAGE = (
    "SELECT id FROM messages WHERE topic = ? AND dead_reason IS NULL AND hidden_until <= ? ORDER BY id LIMIT 1"
)
CLAIM_NEXT_MESSAGE = (
    "UPDATE messages SET hidden_until = ?, deliveries = deliveries + 1 "
    f"WHERE id = ({SELECT_NEXT_MESSAGE}) RETURNING id, body, deliveries"
)


@dataclass(frozen=True)
class _Delivery:
    bus: SqliteBus
    message_id: int
    body: bytes

    def ack(self) -> None:
        self.bus._execute("DELETE FROM messages WHERE id = ?", self.message_id)


class SqliteBus:
    """A crashed consumer cannot be detected, so a message is redelivered after `visibility_timeout_seconds`."""

    def __init__(self, path: Path, visibility_timeout_seconds: float = 10) -> None:
        self._path = path
        self._visibility_timeout_seconds = visibility_timeout_seconds
        self._last_broadcast_serials: dict[str, int] = {}
        self._lock = threading.Lock()
        try:
            # Switching to WAL does not wait for other writers, so a file lock serializes initialization.
            with FileLock(f"{path}.lock"):
                check_bus_file(path)
                self._connection = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
                self._connection.executescript(SCHEMA)
        except sqlite3.Error as error:
            raise BackendUnavailableError(f"cannot open the bus {path}: {error}") from error

    def publish(self, topic: str, body: bytes) -> None:
        self._execute("INSERT INTO messages (topic, body) VALUES (?, ?)", topic, body, is_durable=True)

    def receive(self, topic: str) -> _Delivery | None:
        now = time.time()
        # Read first, so that polling an empty queue does not acquire the write lock.
        while self._execute(SELECT_NEXT_MESSAGE, topic, now):
            hidden_until = now + self._visibility_timeout_seconds
            for message_id, body, delivery_count in self._execute(CLAIM_NEXT_MESSAGE, hidden_until, topic, now):
                if delivery_count <= MAX_DELIVERIES:
                    return _Delivery(self, message_id, body)
                self._execute("UPDATE messages SET dead_reason = 'delivery_limit' WHERE id = ?", message_id)
        return None

    def broadcast(self, topic: str, body: bytes) -> None:
        self._execute(
            "INSERT INTO notices VALUES (?, 1, ?) "
            "ON CONFLICT (topic) DO UPDATE SET serial = serial + 1, body = excluded.body",
            topic,
            body,
        )

    def poll_broadcast(self, topic: str) -> bytes | None:
        query = "SELECT serial, body FROM notices WHERE topic = ? AND serial > ?"
        for serial, body in self._execute(query, topic, self._last_broadcast_serials.get(topic, 0)):
            self._last_broadcast_serials[topic] = serial
            return bytes(body)
        return None

    def publish_dead_letter(self, dead_letter: DeadLetter) -> None:
        self._execute("INSERT INTO messages (topic, body, dead_reason) VALUES (?, ?, ?)", *dead_letter, is_durable=True)

    def list_dead_letters(self) -> list[DeadLetter]:
        query = "SELECT topic, body, dead_reason FROM messages WHERE dead_reason IS NOT NULL ORDER BY id"
        return [DeadLetter(*row) for row in self._execute(query)]

    def requeue_dead_letters(self) -> int:
        statement = (
            "UPDATE messages SET dead_reason = NULL, deliveries = 0, hidden_until = 0 "
            "WHERE dead_reason IS NOT NULL RETURNING id"
        )
        return len(self._execute(statement, is_durable=True))

    def delete_queues(self, topics: Sequence[str]) -> None:
        for topic in topics:
            self._execute("DELETE FROM messages WHERE topic = ? OR dead_reason IS NOT NULL", topic, is_durable=True)

    def close(self) -> None:
        self._connection.close()

    def _execute(self, statement: str, *parameters: object, is_durable: bool = False) -> list[Any]:
        """Sync to disk only if `is_durable`. Losing any other write to a power failure only causes a redelivery."""
        try:
            with self._lock:
                self._connection.execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
                return self._connection.execute(statement, parameters).fetchall()
        except sqlite3.OperationalError as error:
            raise BackendUnavailableError(f"cannot use the bus {self._path}: {error}") from error
        except sqlite3.DatabaseError as error:
            if is_corruption(error):
                raise CorruptBusError(self._path, error) from error
            raise

"""The message bus interface."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

MAX_DELIVERIES = 20
"""A message that is delivered this many times without an acknowledgment becomes a dead letter."""


class Delivery(Protocol):
    @property
    def body(self) -> bytes: ...

    def ack(self) -> None: ...


class DeadLetter(NamedTuple):
    topic: str
    body: bytes
    reason: str


class MessageBus(Protocol):
    """One run's durable queues and transient broadcasts.

    No method blocks until a message arrives. Methods raise `BackendUnavailableError` while the backend is unavailable.
    """

    def publish(self, topic: str, body: bytes) -> None:
        """Enqueue `body`, and return once it is durable."""

    def receive(self, topic: str) -> Delivery | None:
        """Return the next message, if any. It is redelivered, to any consumer, unless it is acknowledged."""

    def broadcast(self, topic: str, body: bytes) -> None:
        """Send `body` to all current subscribers of `topic`."""

    def poll_broadcast(self, topic: str) -> bytes | None:
        """Return the latest broadcast on `topic`, or None if there is none that this instance has not returned."""

    def publish_dead_letter(self, dead_letter: DeadLetter) -> None: ...

    def list_dead_letters(self) -> list[DeadLetter]: ...

    def requeue_dead_letters(self) -> int:
        """Move all dead letters back to their queues, and return their count."""

    def delete_queues(self, topics: Sequence[str]) -> None:
        """Delete the queues of `topics` with their messages, and all dead letters."""

    def close(self) -> None: ...

"""Typed messages on top of any bus: parse, handle, then acknowledge."""

import time
from collections.abc import Callable

import structlog
from prometheus_client import Counter
from pydantic import ValidationError

from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.messages import Broadcast, QueueMessage
from freshrl.messaging.bus import DeadLetter, Delivery, MessageBus

MESSAGE_COUNTER = Counter("freshrl_messages", "Messages consumed from the bus", ["topic"])
DEAD_LETTER_COUNTER = Counter("freshrl_dead_letters", "Consumed messages that were dead-lettered", ["topic"])

log = structlog.get_logger()


class TypedBusClient:
    def __init__(self, bus: MessageBus, clock: Callable[[], float] = time.monotonic) -> None:
        self._bus, self._clock = bus, clock
        self._unacknowledged: dict[str, Delivery] = {}
        self._last_broadcasts: dict[str, tuple[Broadcast, float]] = {}

    def send(self, message: QueueMessage) -> None:
        self._bus.publish(message.topic, message.model_dump_json().encode())

    def drain[M: QueueMessage](self, message_type: type[M], handler: Callable[[M], object], limit: int = 64) -> int:
        """Call `handler` on up to `limit` queued messages of `message_type`, and return their count.

        An invalid message is dead-lettered. If `handler` raises `BackendUnavailableError`, the next call retries the
        same delivery, so that an outage does not count toward `MAX_DELIVERIES`.
        """
        topic = message_type.topic
        for message_count in range(limit):
            delivery = self._unacknowledged.get(topic) or self._bus.receive(topic)
            if delivery is None:
                return message_count
            self._unacknowledged[topic] = delivery
            try:
                handler(message_type.model_validate_json(delivery.body))
            except (ValidationError, InvalidDataError) as error:
                log.warning("dead letter", topic=topic, reason=str(error))
                self._bus.publish_dead_letter(DeadLetter(topic, delivery.body, str(error)))
                DEAD_LETTER_COUNTER.labels(topic).inc()
            MESSAGE_COUNTER.labels(topic).inc()
            delivery.ack()
            del self._unacknowledged[topic]
        return limit

    def broadcast(self, message: Broadcast, repeat_seconds: float = 1) -> None:
        """Broadcast `message`, unless it equals the previous one on its topic, sent less than `repeat_seconds` ago."""
        previous_message, sent_at = self._last_broadcasts.get(message.topic, (None, 0))
        if message != previous_message or self._clock() - sent_at >= repeat_seconds:
            self._bus.broadcast(message.topic, message.model_dump_json().encode())
            self._last_broadcasts[message.topic] = message, self._clock()

    def unicast(self, message: Broadcast, recipient_id: str) -> None:
        """Broadcast `message` on a topic that only `recipient_id` subscribes to."""
        self._bus.broadcast(_format_topic(message.topic, recipient_id), message.model_dump_json().encode())

    def poll_broadcast[B: Broadcast](self, message_type: type[B], recipient_id: str | None = None) -> B | None:
        """With `recipient_id`, poll for a `unicast` to it."""
        body = self._bus.poll_broadcast(_format_topic(message_type.topic, recipient_id))
        try:
            return None if body is None else message_type.model_validate_json(body)
        except ValidationError as error:
            log.warning("ignoring malformed broadcast", topic=message_type.topic, reason=str(error))
            return None


def _format_topic(topic: str, recipient_id: str | None) -> str:
    return f"{topic}.{recipient_id}" if recipient_id else topic

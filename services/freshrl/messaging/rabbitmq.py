"""The deployed bus: RabbitMQ quorum queues with publisher confirms, through pika."""

import re
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

import pika
import structlog
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError, ProbableAccessDeniedError, ProbableAuthenticationError

from freshrl.contracts.errors import BackendUnavailableError, FreshError
from freshrl.messaging.bus import MAX_DELIVERIES, DeadLetter

BROADCAST_EXCHANGE = "freshrl.notices"
DEAD_LETTER_TOPIC = "dead"
HEARTBEAT_SECONDS = 15
"""With the broker's default of 60, a node that fails silently would go undetected for minutes."""
MAX_REASON_LENGTH = 2000
MIN_REBIND_SECONDS, MAX_REBIND_SECONDS = 3, 60
PREFETCH_COUNT = 32
TIMEOUT_SECONDS = 10
CONNECTION_ERRORS = AMQPError, AMQPConnectorException, OSError, Empty

log = structlog.get_logger()


@dataclass(frozen=True)
class _Delivery:
    channel: Any
    delivery_tag: int
    body: bytes

    def ack(self) -> None:
        # If the connection is closed, the broker has already requeued the message, and consumers are idempotent.
        with suppress(AMQPError):
            if self.channel.is_open:  # after a forced close, pika raises a plain Exception
                self.channel.basic_ack(self.delivery_tag)


@dataclass
class _Subscription:
    """A cluster that is recovering can drop a transient queue or its binding without notifying the consumer.

    So a silent subscription is bound again, at increasing intervals. If its queue is gone, that fails the connection.
    """

    queue_name: str
    buffer: deque[bytes] = field(default_factory=lambda: deque(maxlen=1))
    verified_at: float = field(default_factory=time.monotonic)
    rebind_seconds: float = MIN_REBIND_SECONDS


class _Connection:
    """One AMQP connection, with the channels, consumers and buffers that share its lifetime."""

    def __init__(self, parameters: pika.URLParameters, run_id: str) -> None:
        self._run_id = run_id
        self.has_failed = False
        self._alarm_reason: str | None = None
        self._declared_topics: set[str] = set()
        self._delivery_buffers: dict[str, deque[_Delivery]] = {}
        self._subscriptions: dict[str, _Subscription] = {}
        self._confirms: SimpleQueue[bool] = SimpleQueue()
        self._connection = pika.Connection(
            parameters, on_close_callback=lambda *_: self._confirms.put(False), timeout=TIMEOUT_SECONDS
        )
        try:
            self._connection.add_on_connection_blocked_callback(self._record_alarm)
            self._connection.add_on_connection_unblocked_callback(self._clear_alarm)
            self._open_channels()
        except BaseException:
            self.close()
            raise

    def _open_channels(self) -> None:
        # Callbacks run on their channel's thread, so confirms and deliveries use separate channels.
        self._confirm_channel: Any = self._connection.channel()
        self._consumer_channel: Any = self._connection.channel()
        self._confirm_channel.confirm_delivery(
            lambda frame: self._confirms.put(isinstance(frame.method, pika.spec.Basic.Ack))
        )
        self._confirm_channel.add_on_return_callback(lambda *_: self._confirms.put(False))
        self._confirm_channel.exchange_declare(BROADCAST_EXCHANGE, durable=True)
        self._consumer_channel.basic_qos(prefetch_count=PREFETCH_COUNT)
        self._consumer_canceled = threading.Event()
        self._consumer_channel.add_on_cancel_callback(lambda *_: self._consumer_canceled.set())

    @property
    def is_usable(self) -> bool:
        are_channels_open = self._confirm_channel.is_open and self._consumer_channel.is_open
        return are_channels_open and not self.has_failed and not self._consumer_canceled.is_set()

    @property
    def alarm_reason(self) -> str | None:
        """The disk or memory alarm because of which the broker does not read this connection, if any."""
        return self._alarm_reason if self._connection.is_open else None

    def publish(self, topic: str, body: bytes, headers: dict[str, str]) -> None:
        queue_name = self._declare_queue(topic)
        properties = pika.BasicProperties(content_type="application/json", delivery_mode=2, headers=headers)
        self._confirm_channel.basic_publish("", queue_name, body, properties, mandatory=True)
        if not self._confirms.get(timeout=TIMEOUT_SECONDS):
            raise AMQPError(f"the broker did not confirm a message for queue {queue_name}")

    def receive(self, topic: str) -> _Delivery | None:
        if topic not in self._delivery_buffers:
            buffer = self._delivery_buffers[topic] = deque()
            self._consumer_channel.basic_consume(
                self._declare_queue(topic),
                lambda channel, method, _, body: buffer.append(_Delivery(channel, method.delivery_tag, body)),
            )
        return self._delivery_buffers[topic].popleft() if self._delivery_buffers[topic] else None

    def broadcast(self, topic: str, body: bytes) -> None:
        # Broadcasts are repeated periodically, so they use the channel that does not wait for confirms.
        self._consumer_channel.basic_publish(BROADCAST_EXCHANGE, self._format_routing_key(topic), body)

    def poll_broadcast(self, topic: str) -> bytes | None:
        subscription = self._subscriptions.get(topic) or self._subscribe(topic)
        now = time.monotonic()
        if subscription.buffer:
            subscription.verified_at = now
            return subscription.buffer.pop()
        if now - subscription.verified_at >= subscription.rebind_seconds:
            self._consumer_channel.queue_bind(
                subscription.queue_name, BROADCAST_EXCHANGE, self._format_routing_key(topic)
            )
            subscription.verified_at = now
            subscription.rebind_seconds = min(2 * subscription.rebind_seconds, MAX_REBIND_SECONDS)
        return None

    @contextmanager
    def fetch_dead_letters(self) -> Iterator[dict[_Delivery, DeadLetter]]:
        """Yield all dead letters. Those not acknowledged inside the block return to the dead-letter queue."""
        channel: Any = self._connection.channel()
        dead_letters = {}
        while (response := channel.basic_get(self._declare_queue(DEAD_LETTER_TOPIC)))[0]:
            method, properties, body = response
            headers = properties.headers or {}
            topic = headers.get("topic") or headers.get("x-first-death-queue", "").rpartition(".")[2]
            reason = headers.get("reason") or headers.get("x-first-death-reason", "")
            dead_letters[_Delivery(channel, method.delivery_tag, body)] = DeadLetter(topic, body, reason)
        yield dead_letters
        channel.close()

    def delete_queue(self, topic: str) -> None:
        self._confirm_channel.queue_delete(self._format_routing_key(topic))
        self._declared_topics.discard(topic)

    def close(self) -> None:
        self._connection.abort(timeout=2)

    def _subscribe(self, topic: str) -> _Subscription:
        channel = self._consumer_channel
        arguments = {"x-queue-type": "classic", "x-max-length": 1}  # the virtual host's default may be quorum
        queue_name = channel.queue_declare("", exclusive=True, arguments=arguments).method.queue
        subscription = self._subscriptions[topic] = _Subscription(queue_name)
        channel.queue_bind(queue_name, BROADCAST_EXCHANGE, self._format_routing_key(topic))
        channel.basic_consume(queue_name, lambda *delivery: subscription.buffer.append(delivery[3]), auto_ack=True)
        return subscription

    def _record_alarm(self, _: object, frame: Any) -> None:
        self._alarm_reason = frame.method.reason or "no reason given"
        log.error("RabbitMQ raised an alarm and blocks publishers", reason=self._alarm_reason)

    def _clear_alarm(self, *_: object) -> None:
        self._alarm_reason = None
        log.info("RabbitMQ cleared its alarm")

    def _format_routing_key(self, topic: str) -> str:
        return f"freshrl.{self._run_id}.{topic}"

    def _declare_queue(self, topic: str) -> str:
        """Declare the queue of `topic`, once per connection, and return its name."""
        queue_name = self._format_routing_key(topic)
        if topic not in self._declared_topics:
            arguments: dict[str, object] = {"x-queue-type": "quorum", "x-delivery-limit": -1}
            if topic != DEAD_LETTER_TOPIC:
                arguments |= {
                    "x-delivery-limit": MAX_DELIVERIES - 1,  # counts redeliveries only
                    "x-dead-letter-exchange": "",
                    "x-dead-letter-routing-key": self._declare_queue(DEAD_LETTER_TOPIC),
                }
            self._confirm_channel.queue_declare(queue_name, durable=True, arguments=arguments)
            self._declared_topics.add(topic)
        return queue_name


class RabbitMqBus:
    """Any failure raises `BackendUnavailableError`. The next call reconnects, to the first node that accepts it."""

    def __init__(self, url: str, run_id: str) -> None:
        """`url` may list a cluster's nodes: amqp://USER:PASSWORD@HOST:PORT,HOST:PORT/VHOST."""
        self._nodes = deque(_parse_url(url))
        """The first is the connected node, or the next to try."""
        self._run_id = run_id
        self._lock = threading.RLock()
        self._connection: _Connection | None = None
        with self._acquire_connection():
            pass

    def publish(self, topic: str, body: bytes) -> None:
        with self._acquire_connection() as connection:
            connection.publish(topic, body, {"topic": topic})

    def receive(self, topic: str) -> _Delivery | None:
        with self._acquire_connection() as connection:
            return connection.receive(topic)

    def broadcast(self, topic: str, body: bytes) -> None:
        with self._acquire_connection() as connection:
            connection.broadcast(topic, body)

    def poll_broadcast(self, topic: str) -> bytes | None:
        with self._acquire_connection() as connection:
            return connection.poll_broadcast(topic)

    def publish_dead_letter(self, dead_letter: DeadLetter) -> None:
        headers = {"topic": dead_letter.topic, "reason": dead_letter.reason[:MAX_REASON_LENGTH]}
        with self._acquire_connection() as connection:
            connection.publish(DEAD_LETTER_TOPIC, dead_letter.body, headers)

    def list_dead_letters(self) -> list[DeadLetter]:
        with self._acquire_connection() as connection, connection.fetch_dead_letters() as dead_letters:
            return list(dead_letters.values())

    def requeue_dead_letters(self) -> int:
        with self._acquire_connection() as connection, connection.fetch_dead_letters() as dead_letters:
            for delivery, dead_letter in dead_letters.items():
                connection.publish(dead_letter.topic, dead_letter.body, {"topic": dead_letter.topic})
                delivery.ack()
            return len(dead_letters)

    def delete_queues(self, topics: Sequence[str]) -> None:
        with self._acquire_connection() as connection:
            for topic in *topics, DEAD_LETTER_TOPIC:
                connection.delete_queue(topic)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _acquire_connection(self) -> Iterator[_Connection]:
        """Yield the connection under the lock, reconnecting if needed, and translate pika's errors."""
        with self._lock:
            self._raise_if_blocked()
            if self._connection is None or not self._connection.is_usable:
                self.close()
                self._connection = self._connect()
            try:
                yield self._connection
            except CONNECTION_ERRORS as error:
                self._connection.has_failed = True
                self._raise_if_blocked()
                self.close()
                failure = f"{self._describe_node()}: {error!r}"
                self._nodes.rotate(-1)  # a node without a quorum may still accept connections
                raise BackendUnavailableError(f"cannot reach {failure}") from error

    def _connect(self) -> _Connection:
        failures = []
        for _ in range(len(self._nodes)):
            try:
                return _Connection(self._nodes[0], self._run_id)
            except ProbableAuthenticationError, ProbableAccessDeniedError:
                failures.append(f"{self._describe_node()} refused the credentials or virtual host in FRESHRL_BUS")
            except CONNECTION_ERRORS as error:
                failures.append(f"cannot reach {self._describe_node()}: {error!r}")
            self._nodes.rotate(-1)
        raise BackendUnavailableError("; ".join(failures))

    def _raise_if_blocked(self) -> None:
        """A blocked connection is kept: the broker would not notice its closing, so each new one would leak."""
        if self._connection and (reason := self._connection.alarm_reason):
            raise BackendUnavailableError(f"{self._describe_node()} blocks publishers because of an alarm: {reason}")

    def _describe_node(self) -> str:
        return f"RabbitMQ at {self._nodes[0].host}:{self._nodes[0].port}"


def _parse_url(url: str) -> list[pika.URLParameters]:
    """Return the parameters of each node in `url`."""
    prefix, addresses, suffix = re.split(r"^(\w+://(?:[^@/]*@)?)([^/?]*)", url)[1:]
    try:
        nodes = [pika.URLParameters(prefix + address + suffix) for address in addresses.split(",")]
    except ValueError as error:
        raise FreshError(
            "FRESHRL_BUS is not a valid AMQP URL: expected amqp://USER:PASSWORD@HOST:PORT[,HOST:PORT...]/VHOST"
        ) from error
    for node in nodes:
        if node.heartbeat is None:
            node.heartbeat = HEARTBEAT_SECONDS
    return nodes

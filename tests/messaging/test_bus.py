"""Contract tests for `MessageBus`, run against RabbitMQ and SQLite."""

import json
import socket

import pytest

from freshrl.contracts.errors import BackendUnavailableError, InvalidDataError
from freshrl.contracts.messages import ChunkReady, LabelRequest, LabelRevisionReady, RecordingReady, RolloutOffer
from freshrl.messaging.bus import MAX_DELIVERIES, DeadLetter
from freshrl.messaging.client import TypedBusClient
from freshrl.messaging.rabbitmq import RabbitMqBus
from freshrl.messaging.sqlite import SqliteBus
from polling import wait_until

MESSAGE = ChunkReady(key="chunks/a.zst")


@pytest.fixture
def connect(run_location):
    buses = []

    def open_bus(run_id=run_location.run_directory.name, visibility_timeout_seconds=30):
        sqlite_path = run_location.run_directory / f"{run_id}.sqlite"
        buses.append(
            run_location.open_bus(run_id)
            if run_location.backends.bus
            else SqliteBus(sqlite_path, visibility_timeout_seconds)
        )
        return buses[-1]

    yield open_bus
    for bus in buses:
        bus.close()


def wait_for_delivery(bus, topic="work"):
    return wait_until(lambda: bus.receive(topic))


def test_messages_persist_in_order_after_the_publisher_closes(connect):
    publisher = connect()
    for body in b"1", b"2", b"3":
        publisher.publish("work", body)
    publisher.close()
    consumer = connect()
    assert [wait_for_delivery(consumer).body for _ in range(3)] == [b"1", b"2", b"3"]


def test_only_unacknowledged_messages_are_redelivered(connect):
    first_consumer = connect(visibility_timeout_seconds=0.5)
    first_consumer.publish("work", b"acknowledged")
    first_consumer.publish("work", b"unacknowledged")
    wait_for_delivery(first_consumer).ack()
    assert wait_for_delivery(first_consumer).body == b"unacknowledged"
    first_consumer.close()
    assert wait_for_delivery(connect()).body == b"unacknowledged"


def test_competing_consumers_receive_each_message_once(connect):
    buses, received = [connect(), connect()], []
    for index in range(80):
        buses[0].publish("work", b"%d" % index)

    def has_received_all():
        for delivery in filter(None, [bus.receive("work") for bus in buses]):
            received.append(int(delivery.body))
            delivery.ack()
        return len(received) >= 80

    wait_until(has_received_all)
    assert sorted(received) == list(range(80))


def test_topics_and_runs_are_isolated(connect, run_location):
    bus, other_run_bus = connect(), connect(run_id=f"{run_location.run_directory.name}-other")
    other_run_bus.publish("work", b"another run")
    bus.publish("other", b"another topic")
    bus.publish("work", b"expected")
    assert wait_for_delivery(bus).body == b"expected"


def test_each_subscriber_receives_the_latest_broadcast_once(connect):
    publisher, subscribers = connect(), [connect(), connect()]
    assert [subscriber.poll_broadcast("updates") for subscriber in subscribers] == [None, None]
    publisher.broadcast("updates", b"old")
    publisher.broadcast("updates", b"new")
    for subscriber in subscribers:
        wait_until(lambda subscriber=subscriber: subscriber.poll_broadcast("updates") == b"new")
        assert subscriber.poll_broadcast("updates") is None


def test_message_is_dead_lettered_after_max_deliveries(connect):
    bus = connect()
    bus.publish("work", b"poison")
    for _ in range(MAX_DELIVERIES):
        consumer = connect(visibility_timeout_seconds=0)
        assert wait_for_delivery(consumer).body == b"poison"
        consumer.close()

    def poll_dead_letters():
        assert bus.receive("work") is None
        return bus.list_dead_letters()

    assert wait_until(poll_dead_letters) == [("work", b"poison", "delivery_limit")]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"\x80not json", "Invalid JSON"),
        (b'{"format": 2, "key": "chunks/a.zst"}', "format"),
        (b'{"key": "../../state.sqlite"}', "pattern"),
        (b'{"key": "chunks/missing.zst"}', "object is missing"),
    ],
)
def test_invalid_message_is_dead_lettered_and_the_next_is_handled(connect, body, reason):
    bus, handled_messages = connect(), []
    bus_client = TypedBusClient(bus)

    def handle_message(message):
        if "missing" in message.key:
            raise InvalidDataError("object is missing")
        handled_messages.append(message)

    bus.publish("trajectory", body)
    bus_client.send(MESSAGE)
    wait_until(lambda: bus_client.drain(ChunkReady, handle_message) and handled_messages)
    assert handled_messages == [MESSAGE]
    [dead_letter] = bus.list_dead_letters()
    assert dead_letter[:2] == ("trajectory", body)
    assert reason in dead_letter.reason


def test_requeued_dead_letters_are_delivered_once(connect):
    bus = connect()
    for body in b"1", b"2":
        bus.publish_dead_letter(DeadLetter("work", body, "a reason"))
    assert bus.requeue_dead_letters() == 2
    assert [wait_for_delivery(bus).body, wait_for_delivery(bus).body] == [b"1", b"2"]
    assert bus.receive("work") is None
    assert bus.list_dead_letters() == []


def test_handler_outage_does_not_count_toward_max_deliveries(connect):
    bus, attempts = connect(), []
    bus_client = TypedBusClient(bus)

    def handle_message(message):
        attempts.append(message)
        if len(attempts) <= 2 * MAX_DELIVERIES:
            raise BackendUnavailableError("the store is down")

    def try_drain():
        try:
            return bus_client.drain(ChunkReady, handle_message)
        except BackendUnavailableError:
            return False

    bus_client.send(MESSAGE)
    wait_until(try_drain)
    assert attempts == [MESSAGE] * (2 * MAX_DELIVERIES + 1)
    assert bus.list_dead_letters() == []


def test_malformed_broadcast_is_ignored(connect):
    bus = connect()
    bus_client = TypedBusClient(bus)
    assert bus_client.poll_broadcast(RolloutOffer) is None
    bus.broadcast("pace", b"[]")
    assert bus_client.poll_broadcast(RolloutOffer) is None
    bus_client.broadcast(RolloutOffer(offer_id="0" * 32, trained_steps=7))
    assert wait_until(lambda: bus_client.poll_broadcast(RolloutOffer)).trained_steps == 7


@pytest.mark.parametrize(
    ("message_type", "topic", "fields"),
    [
        (ChunkReady, "trajectory", {"key": "chunks/a.zst"}),
        (RecordingReady, "footage", {"key": "footage/a.zst"}),
        (LabelRevisionReady, "feedback", {"key": "labels/0000000001.json"}),
        (
            LabelRequest,
            "query",
            {
                "clips": [
                    {"id": "0" * 32, "actions": [0], "questions": [{"step": 0, "kind": "state"}], "has_sidecar": True}
                ]
            },
        ),
    ],
)
def test_message_queued_by_an_earlier_release_is_handled(connect, message_type, topic, fields):
    bus, handled_messages, payload = connect(), [], {"format": 1} | fields
    bus.publish(topic, json.dumps(payload).encode())
    wait_until(lambda: TypedBusClient(bus).drain(message_type, handled_messages.append))
    assert [json.loads(message.model_dump_json(exclude_none=True)) for message in handled_messages] == [payload]


def test_dns_failure_raises_backend_unavailable(monkeypatch):
    def fail_lookup(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", fail_lookup)
    with pytest.raises(BackendUnavailableError, match="cannot reach RabbitMQ at localhost"):
        RabbitMqBus("amqp://localhost/", "run")

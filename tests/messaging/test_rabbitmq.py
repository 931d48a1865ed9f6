"""RabbitMQ's alarms, and URLs that list several nodes. tests/faults covers the loss of a real cluster's node."""

from contextlib import closing, suppress

import pytest
from structlog.testing import capture_logs

from faults.tcp_proxy import TcpProxy
from freshrl.contracts.errors import BackendUnavailableError, FreshError
from freshrl.messaging import rabbitmq
from freshrl.messaging.rabbitmq import RabbitMqBus
from local_servers import find_free_port
from polling import wait_until


def try_publish(bus, body):
    with suppress(BackendUnavailableError):
        bus.publish("work", body)
        return True


@pytest.mark.parametrize("resource", ["disk", "memory"])
def test_alarm_is_reported_and_opens_no_connections(servers, run_directory, monkeypatch, resource):
    node = servers.processes["rabbitmq"]
    with closing(RabbitMqBus(servers.environment["FRESHRL_BUS"], run_directory.name)) as bus, capture_logs() as logs:
        bus.publish("work", b"before")
        connection_count = node.count_connections()
        with node.raise_alarm(resource), monkeypatch.context() as patch:
            patch.setattr(rabbitmq, "TIMEOUT_SECONDS", 1)
            wait_until(lambda: not try_publish(bus, b"during") and logs)
            for _ in range(3):
                with pytest.raises(BackendUnavailableError, match=f"alarm: low on {resource}"):
                    bus.broadcast("updates", b"")
            assert node.count_connections() <= connection_count
        wait_until(lambda: try_publish(bus, b"after"))
        bodies = []
        while b"after" not in bodies:
            bodies.append((delivery := wait_until(lambda: bus.receive("work"))).body)
            delivery.ack()
    assert bodies[0] == b"before"
    assert logs[0] == {
        "log_level": "error",
        "event": "RabbitMQ raised an alarm and blocks publishers",
        "reason": f"low on {resource}",
    }


def test_bus_fails_over_to_the_next_reachable_node(servers, run_directory):
    node = servers.processes["rabbitmq"]
    with closing(TcpProxy(node.port)) as proxy:
        addresses = f"127.0.0.1:{find_free_port()},{proxy.address},{node.address}"
        url = servers.environment["FRESHRL_BUS"].replace(node.address, addresses)
        with closing(RabbitMqBus(url, run_directory.name)) as bus:
            bus.publish("work", b"unacknowledged")
            delivery = wait_until(lambda: bus.receive("work"))
            proxy.is_refusing = True
            proxy.drop_connections()
            wait_until(lambda: try_publish(bus, b"next"))
            delivery.ack()
            assert wait_until(lambda: bus.receive("work")).body == b"unacknowledged"


def test_subscription_recovers_after_the_broker_drops_its_binding(servers, run_directory):
    routing_key = f"freshrl.{run_directory.name}.updates"
    bindings = f'B <- rabbit_binding:list(<<"/">>), element(3, B) =:= <<"{routing_key}">>'
    with closing(RabbitMqBus(servers.environment["FRESHRL_BUS"], run_directory.name)) as bus:
        assert bus.poll_broadcast("updates") is None
        expression = f'[rabbit_binding:remove(B, <<"test">>) || {bindings}]'
        assert servers.processes["rabbitmq"].evaluate_expression(expression) == "[ok]"
        assert wait_until(lambda: bus.broadcast("updates", b"new") or bus.poll_broadcast("updates")) == b"new"


def test_error_names_every_unreachable_node():
    first, second = (f"127.0.0.1:{find_free_port()}" for _ in range(2))
    with pytest.raises(BackendUnavailableError, match=f"RabbitMQ at {first}.*RabbitMQ at {second}"):
        RabbitMqBus(f"amqp://u:p%2Cq@{first},{second}/vhost?heartbeat=5", "run")
    with pytest.raises(FreshError, match="not a valid AMQP URL"):
        RabbitMqBus(f"amqp://u:p@{first},127.0.0.1:port/", "run")

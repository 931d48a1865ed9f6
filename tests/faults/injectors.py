"""Fault injectors. Each takes a `LocalCluster`, a random generator and a target, and returns when the fault ends."""

import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from random import Random

from faults.cluster import SERVICES
from freshrl.contracts.errors import ObjectNotFoundError
from freshrl.contracts.messages import BROADCASTS, QUEUE_MESSAGES, ChunkReady, LabelRevisionReady

READER_BY_PREFIX = {
    "checkpoint": "learner",
    "chunks": "learner",
    "policy": "actor",
    "best": "actor",
    "fnn": "fnn-trainer",
    "buffer": "fnn-trainer",
    "labels": "fnn-trainer",
}
"""The service that reads each key prefix. Clips and the manifest cannot be rebuilt, so they are not fault targets."""
MALFORMED_BODIES = (
    b"",
    b"\x80\x00",
    b"[]",
    b'{"format": 9}',
    b'{"key": "chunks/none.zst"}',
    b'{"key": "../manifest.json"}',
)
MAX_FILLABLE_DISK_BYTES = 1 << 30


def kill_service(cluster, rng, service_name):
    process = cluster.services[service_name].process
    process.kill()
    process.wait()


def suspend_service(cluster, rng, service_name):
    process = cluster.services[service_name].process
    process.send_signal(signal.SIGSTOP)
    time.sleep(rng.uniform(2, 8))  # a lease expires after 6 seconds
    process.send_signal(signal.SIGCONT)


def restart_server(cluster, rng, server_name):
    server = cluster.servers[server_name]
    with cluster.server_locks[server_name]:
        server.stop()
        server.start()
        server.wait_until_listening()


def partition_server(cluster, rng, server_name):
    proxies = cluster.proxies[server_name]
    for proxy in proxies:
        proxy.is_refusing = True
        proxy.drop_connections()
    time.sleep(rng.uniform(0, 4))
    for proxy in proxies:
        proxy.is_refusing = False


def fail_over_database(cluster, rng, _):
    with cluster.server_locks["postgres"]:
        cluster.servers["postgres"].fail_over()


def raise_broker_alarm(cluster, rng, resource):
    with cluster.server_locks["rabbitmq"], rng.choice(cluster.servers["rabbitmq"].running_nodes).raise_alarm(resource):
        time.sleep(rng.uniform(2, 12))  # a publisher waits 10 seconds for a confirm


def lose_broker_node(cluster, rng, _):
    """The node stays down until the next such fault, so the run must recover without it."""
    with cluster.server_locks["rabbitmq"]:
        cluster.servers["rabbitmq"].kill_busiest_node()


def duplicate_messages(cluster, rng, _):
    """Replay old messages, and consume new ones for two seconds to republish each twice, all in random order."""
    with closing(cluster.location.open_bus(cluster.manifest.run)) as bus:
        messages = [
            (message_type.topic, message_type(key=key).model_dump_json().encode())
            for message_type, prefix in ((ChunkReady, "chunks"), (LabelRevisionReady, "labels"))
            for key in _sample_up_to(rng, cluster.store.list_keys(prefix), 8)
        ]
        topics = [message_type.topic for message_type in QUEUE_MESSAGES]
        deliveries = []
        deadline = time.monotonic() + 2
        while time.monotonic() < deadline:
            deliveries += [(topic, delivery) for topic in topics if (delivery := bus.receive(topic))]
            time.sleep(0.01)
        messages += 2 * [(topic, delivery.body) for topic, delivery in deliveries]
        for topic, body in rng.sample(messages, len(messages)):
            bus.publish(topic, body)
        for _, delivery in deliveries:
            delivery.ack()


def send_malformed_messages(cluster, rng, _):
    with closing(cluster.location.open_bus(cluster.manifest.run)) as bus:
        for message_type in QUEUE_MESSAGES:
            bus.publish(message_type.topic, rng.choice(MALFORMED_BODIES))
        for message_type in BROADCASTS:
            bus.broadcast(message_type.topic, rng.choice(MALFORMED_BODIES))


def corrupt_object(cluster, rng, prefix):
    """Overwrite the middle third of an object with NaN bytes, so that loading it is detectable. Restart its reader."""
    for key in _select_target_keys(cluster, rng, prefix):
        with suppress(ObjectNotFoundError):
            data = bytearray(cluster.store.get(key))
            third = len(data) // 3
            data[third : 2 * third] = b"\xff" * third
            cluster.store.put(key, bytes(data))
    kill_service(cluster, rng, READER_BY_PREFIX[prefix])


def delete_object(cluster, rng, prefix):
    for key in _select_target_keys(cluster, rng, prefix):
        cluster.store.delete(key)
    kill_service(cluster, rng, READER_BY_PREFIX[prefix])


def fill_disk(cluster, rng, _):
    filler_path = cluster.location.run_directory / "filler"
    deadline = time.monotonic() + rng.uniform(2, 6)
    with filler_path.open("wb", buffering=0) as file:
        while time.monotonic() < deadline:
            try:
                file.write(bytes(1 << 20))
            except OSError:
                time.sleep(0.01)
    filler_path.unlink()


def list_applicable_faults(cluster):
    """Return every (injector, target) pair that applies to `cluster`, whose servers, if any, are replicated."""
    faults = [(injector, name) for injector in (kill_service, suspend_service) for name in SERVICES]
    faults += [(injector, name) for injector in (restart_server, partition_server) for name in cluster.proxies]
    faults += [(injector, prefix) for injector in (corrupt_object, delete_object) for prefix in READER_BY_PREFIX]
    faults += [(duplicate_messages, None), (send_malformed_messages, None)]
    if cluster.proxies:
        faults += [(fail_over_database, None), (lose_broker_node, None)]
        faults += [(raise_broker_alarm, resource) for resource in ("disk", "memory")]
    elif shutil.disk_usage(cluster.location.run_directory).total <= MAX_FILLABLE_DISK_BYTES:
        faults.append((fill_disk, None))
    return faults


def inject_faults(cluster, faults, seed):
    """Inject `faults` concurrently. An injector retries if another fault has made a server unavailable."""

    def inject_fault(index):
        injector, target = faults[index]
        cluster.retry_until_available(lambda: injector(cluster, Random(f"{seed} {index}"), target))

    with ThreadPoolExecutor(len(faults)) as pool:
        list(pool.map(inject_fault, range(len(faults))))


def _sample_up_to(rng, items, max_count):
    return rng.sample(items, min(max_count, len(items)))


def _select_target_keys(cluster, rng, prefix):
    """Return at most one key: a random verified chunk, a random label revision, or the latest artifact."""
    if prefix == "chunks":
        return _sample_up_to(rng, list(cluster.verified_chunk_steps), 1)
    keys = cluster.store.list_keys(prefix)
    return _sample_up_to(rng, keys, 1) if prefix == "labels" else keys[-1:]

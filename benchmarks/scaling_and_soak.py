"""Scaling and soak tests over RabbitMQ, MinIO and PostgreSQL, on an image environment that sleeps 20 ms per step.

python benchmarks/scaling_and_soak.py scaling    actors and labeling replicas from 1 to 8 and back
python benchmarks/scaling_and_soak.py soak       an hour without labelers; the learner is suspended for ten minutes
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pika
import psutil

sys.path += [str(Path(__file__).parents[1] / directory) for directory in ("tests", "tests/support", "scripts")]
import local_servers
from faults.cluster import LocalCluster, read_metrics
from freshrl.contracts.messages import QUEUE_MESSAGES
from freshrl.runs.create import create_run

OVERRIDES = {"actor.envs": 4, "actor.chunk_steps": 32, "learner.warmup_steps": 200, "learner.replay_steps": 20_000}
WINDOW_SECONDS = 30


@contextmanager
def start_cluster() -> Iterator[LocalCluster]:
    with local_servers.run_servers() as (environment, servers), tempfile.TemporaryDirectory() as temporary_directory:
        os.environ.update(environment, PYTHONPATH=os.pathsep.join(sys.path))
        run_directory = Path(temporary_directory, "slow")
        create_run("toy_envs:SlowImage-v0", run_directory, OVERRIDES)
        with closing(LocalCluster(run_directory, Path(temporary_directory), servers)) as cluster:
            yield cluster


def measure_scaling(cluster: LocalCluster) -> None:
    extra_replicas: list[tuple] = []
    initial_pids, stop_results = {name: service.process.pid for name, service in cluster.services.items()}, []
    for replica_count in 1, 4, 8, 1:
        while len(extra_replicas) < replica_count - 1:
            extra_replicas.append((cluster.start_service("actor"), cluster.start_service("labeling")))
        while len(extra_replicas) > replica_count - 1:
            stop_results += [service.stop() for service in extra_replicas.pop()]
        for actor, labeling in [(cluster.services["actor"], cluster.services["labeling"]), *extra_replicas]:
            cluster.wait_until(lambda a=actor, b=labeling: a.read_progress()[1] and read_metrics(b.monitor_port))
        initial_steps = cluster.location.get_status().steps
        time.sleep(WINDOW_SECONDS)
        rate = (cluster.location.get_status().steps - initial_steps) / WINDOW_SECONDS
        print(f"{replica_count} of each: {rate:.0f} steps/s", flush=True)
    print(
        "Restarted:", [name for name, service in cluster.services.items() if service.process.pid != initial_pids[name]]
    )
    statuses, seconds = zip(*stop_results, *cluster.stop().values(), strict=True)
    print(f"SIGTERM: exit statuses {set(statuses)}, after {max(seconds):.1f} s at most")


def run_soak_test(cluster: LocalCluster) -> None:
    print(
        "Minute | Steps | MB of", *cluster.services, "| Queued messages | MB on disk of", *cluster.proxies, flush=True
    )
    start_time = time.monotonic()
    for minute in range(5, 61, 5):
        time.sleep(start_time + 60 * minute - time.monotonic())
        memory_megabytes = [
            psutil.Process(service.process.pid).memory_info().rss >> 20 for service in cluster.services.values()
        ]
        print(
            minute,
            cluster.location.get_status().steps,
            memory_megabytes,
            count_queued_messages(cluster),
            measure_disk_megabytes(cluster),
            cluster.crashed_services or "",
            flush=True,
        )
        if signal_number := {20: signal.SIGSTOP, 30: signal.SIGCONT}.get(minute):
            cluster.services["learner"].process.send_signal(signal_number)


def count_queued_messages(cluster: LocalCluster) -> int:
    with closing(pika.Connection(pika.URLParameters(os.environ["FRESHRL_BUS"]))) as connection:
        channel, queue_names = (
            connection.channel(),
            [f"freshrl.{cluster.manifest.run}.{kind.topic}" for kind in QUEUE_MESSAGES],
        )
        queues = [channel.queue_declare(name, passive=True) for name in queue_names]
        return sum(queue.method.message_count for queue in queues)


def measure_disk_megabytes(cluster: LocalCluster) -> list[float]:
    listing = subprocess.run(
        ["du", "-sk", "rabbit", "s3", "sql"], cwd=cluster.servers["postgres"].directory, capture_output=True
    )
    return [round(int(size) / 1024, 1) for size in listing.stdout.split()[::2]]


if __name__ == "__main__":
    if not (benchmark := {"scaling": measure_scaling, "soak": run_soak_test}.get("".join(sys.argv[1:]))):
        sys.exit(__doc__)
    with start_cluster() as cluster:
        benchmark(cluster)

"""Injects seeded faults into a Bowling run while simulated teachers label it, then checks its invariants.

python benchmarks/fault_injection.py [--faults 200] [--at-once 5] [--seed 1] [--embedded DIR]

The teachers judge steps and ranges, and compare clips.
By default the run uses MinIO, three RabbitMQ nodes, and PostgreSQL with a synchronous standby.
With --embedded, disk-full faults are included if DIR is on a file system of at most 1 GiB, such as a tmpfs.
"""

import argparse
import os
import signal
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random
from statistics import median

import stamina

sys.path += [str(Path(__file__).parents[1] / directory) for directory in ("tests", "tests/support", "scripts")]
from faults.cluster import LocalCluster
from faults.injectors import inject_faults, list_applicable_faults
from faults.invariants import InvariantChecker
from faults.replicated_servers import run_replicated_servers
from freshrl.runs.create import create_run
from freshrl.runs.evaluate import evaluate_run

ANSWERS_PER_MINUTE = 120


def sample_faults(cluster: LocalCluster, rng: Random, fault_count: int) -> list:
    """Each fault type has the same probability, regardless of its number of targets."""
    faults = list_applicable_faults(cluster)
    target_counts = Counter(injector for injector, _ in faults)
    return sorted(faults, key=lambda fault: rng.expovariate(1 / target_counts[fault[0]]))[:fault_count]


def main(fault_count: int, concurrent_fault_count: int, seed: int, embedded_directory: Path | None) -> None:
    stamina.instrumentation.set_on_retry_hooks([])  # omit the teachers' retries from the output
    log_directory, rng = Path(tempfile.mkdtemp(prefix="freshrl-faults-")), Random(seed)
    run_directory, fault_counts, recovery_seconds = embedded_directory or log_directory / "bowling", Counter(), []
    print(f"Logs: {log_directory}", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop the servers and the services on `timeout` too
    with ExitStack() as stack:
        environment, servers = ({}, None) if embedded_directory else stack.enter_context(run_replicated_servers())
        os.environ.update(environment)
        create_run("bowling", run_directory, {"seed": seed, "labeling.feedback": ["binary", "comparison"]})
        cluster = stack.enter_context(closing(LocalCluster(run_directory, log_directory, servers)))
        checker = InvariantChecker(cluster)
        cluster.start_teachers("scripted", ANSWERS_PER_MINUTE)
        cluster.wait_for_progress()
        while fault_counts.total() < fault_count:
            checker.check_stored_objects()
            inject_faults(cluster, faults := sample_faults(cluster, rng, concurrent_fault_count), rng.random())
            fault_counts.update(injector.__name__ for injector, _ in faults)
            recovery_seconds.append(cluster.wait_for_progress())
            print(
                f"{recovery_seconds[-1]:5.1f} s",
                *(f"{injector.__name__} {target or ''}," for injector, target in faults),
                flush=True,
            )
        violations, status = checker.stop_and_check(), cluster.location.get_status()
        score = evaluate_run(run_directory).mean
    print(f"{fault_counts.total()} faults: {dict(fault_counts)}")
    print(f"Recovered after {median(recovery_seconds):.1f} s (median), and {max(recovery_seconds):.1f} s at most")
    answer_counts = cluster.count_acknowledged_answers()
    print(f"{answer_counts.total():,} answers acknowledged: {dict(answer_counts)}")
    print(f"{status.steps:,} steps, score {score:.0f}")
    print(f"Violations: {violations or 'none'}")
    sys.exit(bool(violations))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--at-once", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--embedded", type=Path, metavar="DIR")
    main(*vars(parser.parse_args()).values())

"""Short fault-injection runs. benchmarks/fault_injection.py runs longer ones, and measures recovery times."""

import sys
from contextlib import closing, contextmanager

import pytest

from faults.cluster import SERVER_URL_VARIABLES, SERVICES, LocalCluster
from faults.injectors import (
    corrupt_object,
    delete_object,
    duplicate_messages,
    fail_over_database,
    inject_faults,
    kill_service,
    lose_broker_node,
    partition_server,
    raise_broker_alarm,
    restart_server,
    send_malformed_messages,
    suspend_service,
)
from faults.invariants import InvariantChecker
from faults.replicated_servers import run_replicated_servers
from freshrl.runs.location import RunLocation
from in_process_run import make_manifest

SETTINGS = {
    "learner__replay_steps": 1_000_000,
    "learner__samples_per_step": 64,
    "fnn__retrain_answers": 4,
    "labeling__feedback": ["binary", "comparison"],
}
MESSAGE_FAULTS = [(duplicate_messages, None), (send_malformed_messages, None)]
OBJECT_FAULTS = [
    (corrupt_object, "checkpoint"),
    (corrupt_object, "fnn"),
    (delete_object, "labels"),
    (delete_object, "chunks"),
    (corrupt_object, "policy"),
]


@pytest.fixture
def servers(server_bin_directory):
    with run_replicated_servers() as running_servers:
        yield running_servers


@contextmanager
def start_cluster(run_directory, log_directory, **options):
    manifest = make_manifest("toy_envs:Rewarded-v0", **SETTINGS)
    RunLocation.from_directory(run_directory).create(manifest.env, manifest.settings)
    with closing(LocalCluster(run_directory, log_directory, **options)) as cluster:
        cluster.start_teachers("faults.toy_teacher:judge_step", answers_per_minute=120)
        yield cluster


def assert_recovers(cluster, *fault_batches):
    checker = InvariantChecker(cluster)
    cluster.wait_for_progress()
    for seed, faults in enumerate(fault_batches):
        checker.check_stored_objects()
        inject_faults(cluster, faults, seed)
        cluster.wait_for_progress()
    cluster.wait_until(lambda: cluster.count_acknowledged_answers().keys() == {"comparison", "range", "step"})
    assert checker.stop_and_check() == []


def test_deployed_run_loses_no_data_under_faults(server_environment, servers, run_directory, tmp_path):
    restarts = [(restart_server, name) for name in SERVER_URL_VARIABLES]
    partitions = [(partition_server, name) for name in SERVER_URL_VARIABLES]
    with start_cluster(run_directory, tmp_path, servers=servers.processes) as cluster:
        assert_recovers(
            cluster,
            restarts,
            [(fail_over_database, None), (lose_broker_node, None), (raise_broker_alarm, "disk")],
            [*MESSAGE_FAULTS, (suspend_service, "learner"), *partitions],
            [*OBJECT_FAULTS, (kill_service, "labeling")],
        )
    logs = "".join((tmp_path / f"{name}.log").read_text() for name in SERVICES)
    assert "backend unavailable, retrying" in logs
    assert "dead letter" in logs
    assert "RabbitMQ raised an alarm" in logs
    assert server_environment["AWS_SECRET_ACCESS_KEY"] not in logs


def test_embedded_run_loses_no_data_under_faults(run_directory, tmp_path):
    with start_cluster(run_directory, tmp_path) as cluster:
        assert_recovers(cluster, [*MESSAGE_FAULTS, *OBJECT_FAULTS, (kill_service, "labeling")])


def test_checker_detects_acknowledgment_before_commit(make_run, run_directory, tmp_path):
    run = make_run("toy_envs:Rewarded-v0")
    run.create_labeler("teacher 0", "teacher")
    run.fill_queue()
    command = [sys.executable, "-m", "faults.ack_before_commit"]
    with closing(LocalCluster(run_directory, tmp_path, command=command, services=["labeling"])) as cluster:
        cluster.start_teachers("toy_envs:teacher", answers_per_minute=600, teacher_count=1)
        cluster.wait_for_progress()
        inject_faults(cluster, [(kill_service, "labeling")], seed=0)
        violations = InvariantChecker(cluster).stop_and_check()
        assert any("acknowledged labels are lost" in violation for violation in violations)

"""Liveness probes, TLS, and moving a run between backends."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import httpx
import pytest
import sqlalchemy as sa

from command_line import CLI_COMMAND
from faults.cluster import read_metrics
from freshrl.contracts.errors import FreshError
from freshrl.fnn_trainer.label_sync import LabelSynchronizer
from freshrl.labeling.context import LabelingContext
from freshrl.labeling.label_files.exporter import export_labels
from freshrl.labeling.outbox import Outbox
from freshrl.messaging.client import TypedBusClient
from freshrl.messaging.service import ServiceContext
from freshrl.runs.layout import BUS_FILE
from freshrl.runs.location import RunLocation
from freshrl.runs.transfer import move_run
from freshrl.storage.leader_lease import LeaderLease
from local_servers import ServerProcess, find_free_port
from polling import wait_until


def test_liveness_probe_fails_while_the_service_is_hung(make_run, run_directory):
    port = find_free_port()
    make_run()
    command = [
        *CLI_COMMAND,
        "serve",
        "labeling",
        f"--run={run_directory}",
        "--port=0",
        f"--monitor-port={port}",
        "--hung-seconds=1",
    ]

    def get_health_status():
        return httpx.get(f"http://127.0.0.1:{port}/healthz").status_code

    with subprocess.Popen(command) as service:
        try:
            wait_until(lambda: "freshrl_labeling_answers" in read_metrics(port) and get_health_status() == 200)
            with closing(sqlite3.connect(run_directory / BUS_FILE)) as bus:
                bus.execute("BEGIN IMMEDIATE")  # blocks the service's next broadcast
                wait_until(lambda: get_health_status() == 503)
            wait_until(lambda: get_health_status() == 200)
        finally:
            service.kill()


def test_tls_connections_require_a_trusted_ca(server_environment, servers, run_directory, monkeypatch):
    rabbitmq, port = servers.processes["rabbitmq"], find_free_port()
    bus_url = (
        server_environment["FRESHRL_BUS"]
        .replace("amqp:", "amqps:")
        .replace(f"1:{rabbitmq.port}", f"1:{rabbitmq.tls_port}")
    )
    monkeypatch.setenv("FRESHRL_BUS", bus_url)
    monkeypatch.setenv("FRESHRL_DATABASE", f"{server_environment['FRESHRL_DATABASE']}?sslmode=verify-full")
    monkeypatch.setenv("FRESHRL_S3_ENDPOINT", f"https://127.0.0.1:{port}")
    run_location = RunLocation.from_directory(run_directory)
    operations = [
        lambda: run_location.open_bus("tls").close(),
        lambda: run_location.open_store().put("a/b", b""),
        run_location.open_database,
    ]
    command = ["minio", "server", "--address", f"127.0.0.1:{port}", "--certs-dir", rabbitmq.directory, run_directory]
    credentials = {"MINIO_ROOT_USER": "freshrl", "MINIO_ROOT_PASSWORD": server_environment["AWS_SECRET_ACCESS_KEY"]}
    with ServerProcess(
        run_directory.parent, port, command, env=credentials | {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    ):
        for operation in operations:
            with pytest.raises(FreshError, match=r"(?i)certificate"):
                operation()
        for name in "SSL_CERT_FILE", "PGSSLROOTCERT":
            monkeypatch.setenv(name, str(rabbitmq.directory / "ca.crt"))
        for operation in operations:
            operation()
        with run_location.open_database().read() as connection:
            assert connection.scalar(sa.text("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))


def test_run_round_trips_between_embedded_and_deployed_backends(
    make_run, servers, run_directory, tmp_path, monkeypatch
):
    run = make_run("toy_envs:Rewarded-v0")
    run.fill_queue()
    token = run.labeler_repository.invite_labeler("ann", "person")
    run.label_queue_correctly(run.labeler_repository.authenticate_token(token))
    run.step_services(
        run.labeling, run.trainer, run.learner, run.actor, until=lambda: run.location.get_status().fnn_version
    )
    status, policy_keys = run.location.get_status(), run.store.list_keys("policy")

    def export_csv(run_location):
        export_labels(*run_location.open(), tmp_path / "labels.csv")
        return (tmp_path / "labels.csv").read_text()

    expected_csv = export_csv(run.location)
    for name, value in servers.environment.items():
        monkeypatch.setenv(name, value)
    deployed_location = RunLocation.from_directory(run_directory)
    with deployed_location.open_database().write() as connection:  # simulate ids already allocated by other runs
        for table in "answers", "labelers":
            connection.execute(sa.text(f"SELECT nextval('{table}_id_seq') FROM generate_series(1, 7)"))
    lease = LeaderLease(run.database, run.manifest.run, "learner")
    lease.try_acquire()
    with pytest.raises(FreshError, match="is running"):
        move_run(deployed_location, to_servers=True)
    lease.release()
    run.close()

    shutil.copytree(run_directory, copy_directory := run_directory.with_name(f"{run_directory.name}-copy"))
    (run_directory / "state.sqlite.bak").touch()
    move_run(deployed_location, to_servers=True)
    with pytest.raises(FreshError, match="is a copy of a run"):
        move_run(RunLocation.from_directory(copy_directory), to_servers=True)
    assert (run_directory / "state.sqlite.bak").exists()
    assert deployed_location.get_status() == status
    assert export_csv(deployed_location) == expected_csv
    assert run.location.find_manifest() is None
    context = LabelingContext(*deployed_location.open())
    labeler = context.labeler_repository.authenticate_token(token)
    clip_id, step, kind = expected_csv.splitlines()[1].split(",")[0].split(":")
    context.answer_repository.set_answer(labeler, clip_id, int(step), kind, None)
    with closing(deployed_location.open_bus(run.manifest.run)) as bus:
        Outbox(context.database, ServiceContext(run.manifest, TypedBusClient(bus), context.store)).flush()
    synchronizer = LabelSynchronizer(run.manifest, context.store)
    synchronizer.restore(0)
    assert sum(synchronizer.buffer.count_labels()) == status.labels - 1 == len(synchronizer.buffer["id"]) - 1

    expected_csv = export_csv(deployed_location)
    move_run(deployed_location, to_servers=False)
    assert export_csv(run.location) == expected_csv
    assert run.store.list_keys("policy") == policy_keys
    assert deployed_location.find_manifest() is None
    assert not deployed_location.open_store().list_keys("clips")

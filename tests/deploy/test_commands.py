"""Runs the commands, variables and probes of the chart and the Compose file as local processes, on real servers.

Only addresses and the password are substituted. Both deployments serve the same run, so Compose's learner and FNN
trainer must wait for their leases.
"""

import os
import re
import subprocess
import sys
from functools import partial

import httpx
import pytest

from command_line import CLI_COMMAND, get_cli_output
from faults.cluster import PROGRESS_METRICS, SERVICES, read_metrics
from freshrl.runs.location import RunLocation
from local_servers import find_free_port
from polling import wait_until

ENV_ID = "toy_envs:Rewarded-v0"
MONITOR_PORT = 9750
PAGE_PORT = 8750


class ContainerProcess:
    """A container's command as a local process, with its ports mapped to free loopback ports."""

    def __init__(self, arguments, environment, substitutions, working_directory):
        self.host_ports = {MONITOR_PORT: find_free_port(), PAGE_PORT: find_free_port()}
        self.probes = []
        self.process = None
        self._working_directory = working_directory
        port_substitutions = {str(port): str(host_port) for port, host_port in self.host_ports.items()}
        self._substitutions = substitutions | port_substitutions | {"0.0.0.0": "127.0.0.1"}
        self._command = [*CLI_COMMAND, *map(self.apply_substitutions, arguments)]
        self._environment = {"PYTHONPATH": os.environ["PYTHONPATH"]} | {
            name: self.apply_substitutions(value) for name, value in environment.items()
        }

    def apply_substitutions(self, text):
        return re.sub("|".join(map(re.escape, self._substitutions)), lambda match: self._substitutions[match[0]], text)

    def is_healthy(self):
        return all(probe() for probe in self.probes)

    def read_metric(self, name):
        return read_metrics(self.host_ports[MONITOR_PORT])[name]

    def start(self):
        with (self._working_directory.parent / "log").open("ab") as log_file:
            self.process = subprocess.Popen(
                self._command, env=self._environment, cwd=self._working_directory, stdout=log_file, stderr=log_file
            )


def run_http_probe(port, path):
    try:
        return httpx.get(f"http://127.0.0.1:{port}{path}").status_code == 200  # GKE's Ingress accepts no other
    except httpx.TransportError:
        return False


def run_command_probe(command):
    return subprocess.run(command, capture_output=True).returncode == 0


def create_chart_containers(resources, addresses, password, run_directory):
    [secret] = [resource["stringData"] for resource in resources if resource["kind"] == "Secret"]
    substitutions = {f"demo-{address}": local_address for address, local_address in addresses.items()}
    substitutions[secret["AWS_SECRET_ACCESS_KEY"]] = password
    for workload in (resource for resource in resources if resource["kind"] in ("Deployment", "Job")):
        [spec] = workload["spec"]["template"]["spec"]["containers"]
        environment = secret | {variable["name"]: variable["value"] for variable in spec["env"]}
        container = ContainerProcess(spec["args"], environment, substitutions, run_directory)
        ports_by_name = {port["name"]: container.host_ports[port["containerPort"]] for port in spec.get("ports", [])}
        for request in (probe["httpGet"] for key, probe in spec.items() if key.endswith("Probe")):
            container.probes.append(partial(run_http_probe, ports_by_name[request["port"]], request["path"]))
        yield spec["name"], container


def create_compose_containers(services, addresses, run_directory):
    for name in "init", *SERVICES:
        service = services[name]
        container = ContainerProcess(service["command"], service["environment"], addresses, run_directory)
        if name in SERVICES:
            arguments = map(container.apply_substitutions, service["healthcheck"]["test"][2:])
            container.probes.append(partial(run_command_probe, [sys.executable, *arguments]))
        yield name, container


@pytest.fixture
def containers(render_chart, read_compose_services, server_environment, servers, run_directory):
    """A `ContainerProcess`, not yet started, for each deployment ("chart" or "compose") and container name."""
    run_directory.mkdir()
    password = server_environment["AWS_SECRET_ACCESS_KEY"]
    local_addresses = {name: f"127.0.0.1:{server.port}" for name, server in servers.processes.items()}
    addresses = {
        "rabbitmq:5672": local_addresses["rabbitmq"],
        "minio:9000": local_addresses["minio"],
        "postgres:5432/freshrl": f"{local_addresses['postgres']}/postgres",
    }
    resources = render_chart(run=run_directory.name, game=ENV_ID, trial={"enabled": True})
    services = read_compose_services(FRESHRL_PASSWORD=password, FRESHRL_RUN=run_directory.name, FRESHRL_GAME=ENV_ID)
    deployments = {
        "chart": dict(create_chart_containers(resources, addresses, password, run_directory)),
        "compose": dict(create_compose_containers(services, addresses, run_directory)),
    }
    yield deployments
    for deployment in deployments.values():
        for container in deployment.values():
            if container.process:
                container.process.kill()
                container.process.wait()
    print((run_directory.parent / "log").read_text())


def test_deployments_train_and_fail_over_to_standby_services(containers, server_environment, run_directory):
    run_location = RunLocation.from_directory(run_directory.name)
    log_path = run_directory.parent / "log"
    chart, compose = containers["chart"], containers["compose"]

    def start_containers(deployment, names):
        for name in names:
            deployment[name].start()

    def assert_trains(deployment, label_count):
        initial_status = run_location.get_status()
        url = f"http://127.0.0.1:{deployment['labeling'].host_ports[PAGE_PORT]}"
        wait_until(lambda: all(deployment[name].is_healthy() for name in SERVICES))
        link = get_cli_output("invite", run_directory.name, "--teacher", "--url", url)
        get_cli_output("teach", "toy_envs:teacher", "--url", link, "--labels", label_count)
        wait_until(lambda: run_location.get_status().fnn_version > initial_status.fnn_version, timeout_seconds=120)
        for name in "learner", "actor":
            wait_until(partial(deployment[name].read_metric, PROGRESS_METRICS[name]), timeout_seconds=120)
        assert run_location.get_status().labels == label_count

    def stop_services(deployment):
        for name in SERVICES:
            deployment[name].process.terminate()
        assert [deployment[name].process.wait(30) for name in SERVICES] == [0] * 4

    start_containers(chart, [*SERVICES, "init"])
    assert chart["init"].process.wait(120) == 0
    assert_trains(chart, label_count=20)

    start_containers(compose, ["init", *SERVICES])
    assert compose["init"].process.wait(120) == 0
    wait_until(lambda: log_path.read_text().count("waiting for the lease") == 2, timeout_seconds=120)
    assert compose["learner"].read_metric("freshrl_learner_updates_total") == 0

    stop_services(chart)
    assert_trains(compose, label_count=40)
    metrics = [
        httpx.get(f"http://127.0.0.1:{compose[name].host_ports[MONITOR_PORT]}/metrics").text for name in SERVICES
    ]
    stop_services(compose)
    assert server_environment["AWS_SECRET_ACCESS_KEY"] not in "".join(metrics) + log_path.read_text()
    assert get_cli_output("dead-letters", "list", run_directory.name) == ""
    assert list(run_directory.iterdir()) == []

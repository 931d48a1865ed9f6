"""Runs each service as a process and restarts it on exit, like an orchestrator. Teachers record their answers."""

import os
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress

import httpx
from prometheus_client.parser import text_string_to_metric_families

from command_line import CLI_COMMAND
from faults.tcp_proxy import TcpProxy
from freshrl.contracts.errors import BackendUnavailableError, FreshError
from freshrl.contracts.labeler_api import format_link
from freshrl.labeling.labelers import LabelerRepository
from freshrl.runs.location import RunLocation
from freshrl.teachers.client import TeacherClient
from local_servers import find_free_port

PROGRESS_METRICS = {
    "actor": "freshrl_actor_steps_total",
    "learner": "freshrl_learner_updates_total",
    "fnn-trainer": "freshrl_fnn_retraining_seconds_count",
}
SERVICES = (*PROGRESS_METRICS, "labeling")
SERVER_URL_VARIABLES = {"rabbitmq": "FRESHRL_BUS", "minio": "FRESHRL_S3_ENDPOINT", "postgres": "FRESHRL_DATABASE"}
RANGE_INTERVAL = 3
"""A good-or-bad answer is extended to a range of up to this many steps, if its step is a multiple of this."""
TIMEOUT_SECONDS = 120

http_client = httpx.Client(timeout=2)


def read_metrics(port):
    with suppress(httpx.TransportError):
        families = text_string_to_metric_families(http_client.get(f"http://127.0.0.1:{port}/metrics").text)
        return {sample.name: sample.value for family in families for sample in family.samples}
    return {}


def is_healthy(port, path="/healthz"):
    with suppress(httpx.TransportError):
        return http_client.get(f"http://127.0.0.1:{port}{path}").is_success
    return False


class ServiceProcess:
    def __init__(self, name, command, environment, log_path):
        self.name = name
        self.monitor_port = find_free_port()
        self.port = find_free_port()
        self._command = [
            *command,
            "serve",
            name,
            "--wait",
            "--threads=1",
            f"--monitor-port={self.monitor_port}",
            f"--port={self.port}",
        ]
        self._environment = environment
        self._log_path = log_path
        self.start()

    def start(self):
        with self._log_path.open("ab") as log_file:
            self.process = subprocess.Popen(self._command, env=self._environment, stdout=log_file, stderr=log_file)

    def read_progress(self):
        """Return the pid and the progress metric, which resets to 0 when the process restarts."""
        return self.process.pid, read_metrics(self.monitor_port).get(PROGRESS_METRICS[self.name], 0)

    def stop(self):
        """Send SIGTERM, and return the exit code and the shutdown time in seconds."""
        started_at = time.monotonic()
        self.process.terminate()
        return self.process.wait(), time.monotonic() - started_at


class RecordingTeacherClient(TeacherClient):
    """Records every answer that it sends, and the verdict and `last_step` of every acknowledged one."""

    def __init__(self, *arguments, **options):
        self.acknowledged_answers = {}
        self.sent_answer_keys = set()
        super().__init__(*arguments, **options)

    def run(self):
        while not self.is_done:
            with suppress(FreshError):
                super().run()

    def _answer_task(self, task):
        self._clip_length = len(task.actions)
        super()._answer_task(task)

    def _send_request(self, method, path, body=None):
        if method != "PUT":
            return super()._send_request(method, path, body)
        _, clip_id, _, step, kind = path.split("/")
        self.sent_answer_keys.add(answer_key := (self._name, clip_id, int(step), kind))
        if kind != "comparison" and int(step) % RANGE_INTERVAL == 0:
            body = body | {"last_step": min(int(step) + RANGE_INTERVAL, self._clip_length) - 1}
        response = super()._send_request(method, path, body)
        self.acknowledged_answers[answer_key] = body["verdict"], body.get("last_step")
        return response


class LocalCluster:
    def __init__(self, run_directory, log_directory, servers=None, command=CLI_COMMAND, services=SERVICES):
        """With `servers`, the processes of `run_servers`, the services reach each node through a `TcpProxy`."""
        self.location = RunLocation.from_directory(run_directory)
        self.servers = servers or {}
        self.log_directory = log_directory
        self._command = command
        self.manifest, self.store, self.database = self.location.open()
        self.server_locks = {name: threading.Lock() for name in SERVER_URL_VARIABLES}
        """Held by a fault that stops or reconfigures a server's nodes."""
        self.proxies = {name: [] for name in SERVER_URL_VARIABLES if servers}
        self._environment = os.environ | {"FRESHRL_RUN": str(run_directory), "OPENBLAS_NUM_THREADS": "1"}
        for name, proxies in self.proxies.items():
            proxies += [TcpProxy(int(port)) for port in re.findall(r":(\d+)", servers[name].address)]
            addresses, variable = ",".join(proxy.address for proxy in proxies), SERVER_URL_VARIABLES[name]
            self._environment[variable] = os.environ[variable].replace(servers[name].address, addresses)
        self.services = {name: self.start_service(name) for name in services}
        self.teachers = []
        self.crashed_services = []
        self.verified_chunk_steps = {}
        """The step count of each chunk that `InvariantChecker` has read, by key."""
        self._teacher_threads = []
        self._teacher_stop_event = threading.Event()
        self._supervisor_stop_event = threading.Event()
        self._supervisor_thread = threading.Thread(target=self._restart_exited_services)
        self._supervisor_thread.start()

    def start_service(self, name):
        return ServiceProcess(name, self._command, self._environment, self.log_directory / f"{name}.log")

    def start_teachers(self, teacher_name, answers_per_minute, teacher_count=2):
        port = self.services["labeling"].port
        labeler_repository = LabelerRepository(self.database, self.manifest.run)
        self.wait_until(lambda: is_healthy(port))
        for index in range(teacher_count):
            link = format_link(
                f"http://127.0.0.1:{port}", labeler_repository.invite_labeler(f"teacher {index}", "teacher")
            )
            teacher = RecordingTeacherClient(
                teacher_name, link, self._teacher_stop_event, max_labels=10**9, answers_per_minute=answers_per_minute
            )
            self.teachers.append(teacher)
            self._teacher_threads.append(threading.Thread(target=teacher.run))
            self._teacher_threads[-1].start()

    def get_acknowledged_answers(self):
        return {
            key: verdict for teacher in self.teachers for key, verdict in teacher.acknowledged_answers.copy().items()
        }

    def count_acknowledged_answers(self):
        """Return the number of acknowledged answers of each type: "comparison", "range" and "step"."""
        return Counter(
            "comparison" if key[-1] == "comparison" else "step" if last_step is None else "range"
            for key, (_, last_step) in self.get_acknowledged_answers().items()
        )

    def wait_for_progress(self):
        """Wait until every service has done new work, and return the elapsed seconds."""
        initial_answer_count = len(self.get_acknowledged_answers())
        pending = {name: self.services[name].read_progress() for name in self.services if name in PROGRESS_METRICS}

        def has_progressed():
            for name, (initial_pid, initial_count) in list(pending.items()):
                pid, count = self.services[name].read_progress()
                if count > (initial_count if pid == initial_pid else 0):
                    del pending[name]
            return not pending and len(self.get_acknowledged_answers()) > initial_answer_count

        try:
            return self.wait_until(has_progressed)
        except AssertionError as error:
            error.add_note(f"No progress in: {', '.join(pending) or 'labeling'}")
            raise

    def wait_until(self, condition):
        """Poll `condition` until it is true, and return the elapsed seconds."""
        started_at = time.monotonic()
        while not condition():
            assert time.monotonic() < started_at + TIMEOUT_SECONDS, (
                f"timed out after {TIMEOUT_SECONDS} s; see the logs in {self.log_directory}"
            )
            time.sleep(0.25)
        return time.monotonic() - started_at

    def retry_until_available(self, operation):
        """Call `operation` until it returns without raising `BackendUnavailableError`."""

        def try_operation():
            with suppress(BackendUnavailableError):
                operation()
                return True

        self.wait_until(try_operation)

    def stop_teachers(self):
        self._teacher_stop_event.set()
        for thread in self._teacher_threads:
            thread.join()

    def stop(self):
        """Shut down gracefully, and return each service's exit code and shutdown time in seconds."""
        self._supervisor_stop_event.set()
        self._supervisor_thread.join()
        self.stop_teachers()
        return {name: service.stop() for name, service in self.services.items()}

    def close(self):
        self._supervisor_stop_event.set()
        self._teacher_stop_event.set()
        self._supervisor_thread.join()
        for service in self.services.values():
            service.process.kill()
            service.process.wait()
        for proxies in self.proxies.values():
            for proxy in proxies:
                proxy.close()

    def _restart_exited_services(self):
        while not self._supervisor_stop_event.wait(0.25):
            for name, service in self.services.items():
                if (exit_code := service.process.poll()) is not None:
                    if exit_code != -signal.SIGKILL:
                        self.crashed_services.append(name)
                    with suppress(OSError):
                        service.start()

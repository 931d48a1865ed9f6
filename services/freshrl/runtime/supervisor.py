"""Starts, restarts and stops a run's processes."""

import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from freshrl import inline
from freshrl.contracts.errors import FreshError
from freshrl.runtime import STDERR, STDOUT
from freshrl.runtime.fork_server import Command, ForkedProcess, build_environment, fork_server
from freshrl.runtime.shutdown import GRACE_SECONDS
from freshrl.runtime.supervisor_pipe import PIPE_VARIABLE

MAX_FAILURES = 5
FAILURE_WINDOW_SECONDS = 60
EXIT_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class ProcessSpec:
    name: str
    arguments: Sequence[str]
    """Of the `freshrl` command."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Use it for secrets: other users can read a process's arguments."""
    inherited_descriptors: Sequence[int] = ()
    restart_on_success: bool = True
    niceness: int = 0
    is_ready_to_start: Callable[[], bool] = lambda: True
    runs_user_code: bool = True
    """If True, the process receives the functions that were passed to `freshrl.train`."""


class Supervisor:
    def __init__(self, specs: Sequence[ProcessSpec], log_directory: Path, seen_messages: set[str]) -> None:
        """`read_messages` omits the messages in `seen_messages`, and adds those that it returns."""
        log_directory.mkdir(exist_ok=True)
        self._specs, self._log_directory, self._seen_messages = specs, log_directory, seen_messages
        self._processes: dict[str, ForkedProcess] = {}
        self._failure_times: dict[str, list[float]] = {spec.name: [] for spec in specs}
        self.last_errors: dict[str, str] = {}
        """For each process that has failed, the last line of its log at that time."""
        read_descriptor, write_descriptor = os.pipe()
        for descriptor in read_descriptor, write_descriptor:
            os.set_blocking(descriptor, False)
        self._pipe_reader, self._pipe_writer = os.fdopen(read_descriptor, "rb"), os.fdopen(write_descriptor, "wb")

    def restart_exited_processes(self) -> list[str]:
        """Start each process that is not running. Returns the children's messages and one for each restart.

        Raises `FreshError` if a process fails `MAX_FAILURES` times within `FAILURE_WINDOW_SECONDS`.
        """
        messages = self.read_messages()
        for spec in self._specs:
            if process := self._processes.get(spec.name):
                exit_status = process.poll()
                if exit_status is None or (exit_status == 0 and not spec.restart_on_success):
                    continue
                self._record_failure(spec.name)
                log_path = self._get_log_path(spec.name)
                messages.append(f"{spec.name} ended with status {exit_status} and was restarted; see {log_path}")
            elif not spec.is_ready_to_start():
                continue
            self._start_process(spec)
        return messages

    def read_messages(self) -> list[str]:
        """The lines that children have sent with `notify_supervisor`, without duplicates."""
        messages = dict.fromkeys((self._pipe_reader.read() or b"").decode(errors="replace").splitlines())
        new_messages = [message for message in messages if message not in self._seen_messages]
        self._seen_messages.update(new_messages)
        return new_messages

    def has_succeeded(self, name: str) -> bool:
        return name in self._processes and self._processes[name].poll() == 0

    def stop_processes(self, grace_seconds: float = GRACE_SECONDS) -> None:
        for process in self._processes.values():
            process.send_signal(signal.SIGTERM)
        deadline = time.monotonic() + grace_seconds
        for process in self._processes.values():
            while process.poll() is None:
                if time.monotonic() > deadline:
                    process.send_signal(signal.SIGKILL)
                time.sleep(EXIT_POLL_SECONDS)

    def close(self) -> None:
        self._pipe_reader.close()
        self._pipe_writer.close()

    def _start_process(self, spec: ProcessSpec) -> None:
        with (
            self._get_log_path(spec.name).open("ab") as log_file,
            inline.open_payload_file() if spec.runs_user_code else nullcontext() as payload_file,
        ):
            descriptors = {PIPE_VARIABLE: self._pipe_writer.fileno()}
            if payload_file:
                descriptors[inline.DESCRIPTOR_VARIABLE] = payload_file.fileno()
            variables = {variable: str(descriptor) for variable, descriptor in descriptors.items()}
            inherited = {descriptor: descriptor for descriptor in (*spec.inherited_descriptors, *descriptors.values())}
            command = Command(
                spec.name,
                spec.arguments,
                build_environment({**spec.environment, **variables}),
                inherited | dict.fromkeys((STDOUT, STDERR), log_file.fileno()),
                spec.niceness,
            )
            self._processes[spec.name] = fork_server.start_process(command)

    def _record_failure(self, name: str) -> None:
        log_path = self._get_log_path(name)
        last_log_line = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
        self.last_errors[name] = f"{last_log_line} (see {log_path})"
        now = time.monotonic()
        window_start = now - FAILURE_WINDOW_SECONDS
        self._failure_times[name] = [
            *(failed_at for failed_at in self._failure_times[name] if failed_at > window_start),
            now,
        ]
        if len(self._failure_times[name]) >= MAX_FAILURES:
            raise FreshError(f"{name} keeps failing: {self.last_errors[name]}")

    def _get_log_path(self, name: str) -> Path:
        return self._log_directory / f"{name}.log"

"""Starts runs and CLI commands in child processes, and monitors them."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil

from freshrl.runs.location import RunLocation
from freshrl.runs.overrides import SettingOverrides
from freshrl.runtime.launch_options import LaunchOptions
from freshrl.runtime.launch_process import LaunchProcess
from freshrl.runtime.launcher import launch_run
from freshrl.storage.run_status import RunStatus, read_status

TIMEOUT_SECONDS = 600


def start_cli(*arguments: object, start_new_session: bool = False) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "freshrl", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=start_new_session)


def wait_for_success(process: subprocess.Popen[str]) -> None:
    process.communicate()
    if process.returncode:
        sys.exit(f"{process.args!r} exited with status {process.returncode}, expected 0")


def find_child_process(parent_pid: int, name: str) -> psutil.Process:
    [process] = [child for child in psutil.Process(parent_pid).children(recursive=True) if child.name() == name]
    return process


class RunProcess:
    """A launched run whose port accepts connections."""

    def __init__(self, launch: LaunchProcess[RunStatus], run_directory: Path, start_time: float) -> None:
        self._start_time, self.process, self.links = start_time, launch.process, launch.wait_for_links()
        self.location = RunLocation.from_directory(run_directory)
        self.manifest, self._database = self.location.read_manifest(), self.location.open_database()
        self.initial_status = self.get_status()

    def get_status(self) -> RunStatus:
        return read_status(self.manifest, self._database)

    def wait_until(self, condition: Callable[[RunStatus], object]) -> float:
        """Returns the seconds since the process started."""
        log_directory = self.location.run_directory / "logs"
        while not condition(self.get_status()):
            if self.process.poll() is not None:
                sys.exit(f"the run exited with status {self.process.returncode}; see {log_directory}")
            if time.monotonic() > self._start_time + TIMEOUT_SECONDS:
                sys.exit(f"the condition was not met within {TIMEOUT_SECONDS} s; see {log_directory}")
            time.sleep(0.1)
        return time.monotonic() - self._start_time


@contextmanager
def start_run(
    env: str, run_directory: Path, options: LaunchOptions | None = None, overrides: SettingOverrides | None = None
) -> Iterator[RunProcess]:
    start_time = time.monotonic()
    with LaunchProcess(partial(launch_run, env, run_directory, options or LaunchOptions(), overrides)) as launch:
        yield RunProcess(launch, run_directory, start_time)

"""A single-threaded process that imports the services once, and forks each child process of a launch.

The children start at once, and share the memory of the imported modules. The server never runs a user's code, opens a
database or initializes CUDA or OpenGL, none of which survives a fork. The `forkserver` of `multiprocessing` does not
fit: it imports the caller's main module, receives the terminal's signals, and cannot be stopped.
"""

import atexit
import fcntl
import gc
import importlib
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import NoReturn, Self

from freshrl.contracts.errors import FreshError
from freshrl.runtime import STDIN

PRELOADED_MODULES = (
    "freshrl.cli.app",
    "freshrl.runtime.bootstrap",
    "freshrl.actor.service",
    "freshrl.learner.service",
    "freshrl.fnn_trainer.service",
    "freshrl.evaluation.evaluator",
)
"""What several children need. Each imports the rest itself, while the actors create their environments."""
DEFAULT_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Command:
    name: str
    """The process name that `ps` and `top` show on Linux. Its command line is the server's."""
    arguments: Sequence[str]
    """Of the `freshrl` command."""
    environment: Mapping[str, str]
    descriptors: Mapping[int, int]
    """Maps each file descriptor of the child to the caller's descriptor that it duplicates."""
    niceness: int
    working_directory: Path = field(default_factory=Path.cwd)
    module_path: Sequence[str] = field(default_factory=sys.path.copy)


class ForkedProcess:
    """Its stdin is a pipe that closes when the server exits, which the server does when its parent exits."""

    def __init__(self, pid: int, server: subprocess.Popen[bytes], connection: Connection) -> None:
        self.pid, self._server, self._connection = pid, server, connection
        self._exit_status: int | None = None

    def poll(self) -> int | None:
        """The exit status, or None while it runs. If the server was killed, the process counts as killed too."""
        if self._exit_status is None:
            try:
                self._connection.send(self.pid)
                self._exit_status = self._connection.recv()
            except EOFError, OSError:
                self._server.wait()  # so that the next `start_process` replaces it
                self._exit_status = -signal.SIGKILL
        return self._exit_status

    def send_signal(self, signal_number: int) -> None:
        if self.poll() is None:  # the server reaps only during a request, so `pid` cannot have been reused
            os.kill(self.pid, signal_number)


class ForkServer:
    """Entering its context starts the imports in the background, and leaving any such context stops the server."""

    def __init__(self) -> None:
        self._server: tuple[subprocess.Popen[bytes], Connection] | None = None

    def __enter__(self) -> Self:
        self._ensure_running()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self._server:
            (process, connection), self._server = self._server, None
            connection.close()
            process.kill()
            process.wait()

    def start_process(self, command: Command) -> ForkedProcess:
        """Blocks until the server has imported `PRELOADED_MODULES`."""
        process, connection = self._ensure_running()
        try:
            connection.send(command)
            for descriptor in command.descriptors.values():
                send_handle(connection, descriptor, process.pid)
            return ForkedProcess(connection.recv(), process, connection)
        except (EOFError, ConnectionError) as error:
            raise FreshError(
                f"cannot start {command.name}: the fork server exited with status {process.wait()}"
            ) from error

    def _ensure_running(self) -> tuple[subprocess.Popen[bytes], Connection]:
        if not self._server or self._server[0].poll() is not None:
            connection, server_connection = Pipe()
            with server_connection:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(server_connection.fileno())],
                    env=build_environment({}),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[server_connection.fileno()],
                    process_group=0,  # so that Ctrl-C reaches only the supervisor
                )
            self._server = process, connection
        return self._server


fork_server = ForkServer()
"""A singleton, so that a command can start it before its own imports."""


def build_environment(variables: Mapping[str, str]) -> dict[str, str]:
    return {**DEFAULT_ENVIRONMENT, **os.environ, **variables, "PYTHONPATH": os.pathsep.join(sys.path)}


def _preload_modules() -> None:
    gc.disable()  # the imports create many objects and little garbage
    for name in PRELOADED_MODULES:
        importlib.import_module(name)
    gc.freeze()  # a collection in a child would write to each object, and so copy its page
    gc.enable()


def _serve_requests(connection: Connection) -> NoReturn:
    """A request is a `Command` to start, or the pid of a child to poll."""
    stdin_reader, stdin_writer = os.pipe()
    children: dict[int | None, BaseProcess] = {}

    def run_child(command: Command, descriptors: dict[int, int]) -> None:
        connection.close()
        os.close(stdin_writer)
        _move_descriptors({STDIN: stdin_reader} | descriptors)
        _run_command(command)

    while True:
        request = connection.recv()
        if isinstance(request, int):
            connection.send(children[request].exitcode)
            continue
        descriptors = {target: recv_handle(connection) for target in request.descriptors}
        child = multiprocessing.get_context("fork").Process(None, run_child, request.name, (request, descriptors))
        child.start()
        children[child.pid] = child
        for descriptor in descriptors.values():
            os.close(descriptor)
        connection.send(child.pid)


def _move_descriptors(descriptors: Mapping[int, int]) -> None:
    """Gives each value its key as its number. All are first moved above the keys, since a key may equal a value."""
    copies = {
        target: fcntl.fcntl(source, fcntl.F_DUPFD, max(descriptors) + 1) for target, source in descriptors.items()
    }
    for source in descriptors.values():
        os.close(source)
    for target, copy in copies.items():
        os.dup2(copy, target)
        os.close(copy)


def _run_command(command: Command) -> None:
    """The equivalent of `python -m freshrl` in a new process group."""
    os.setpgid(0, 0)
    sys.stdin = os.fdopen(STDIN, closefd=False)
    os.nice(command.niceness)
    os.chdir(command.working_directory)
    os.environ.clear()
    os.environ.update(command.environment)
    sys.path[:], sys.argv[1:] = command.module_path, command.arguments
    importlib.invalidate_caches()
    multiprocessing.set_start_method(None, force=True)  # an environment's own processes get the default method
    with suppress(OSError):
        Path("/proc/self/comm").write_text(command.name)
    if numpy_random := sys.modules.get("numpy.random"):  # unlike `random`, it is not seeded again by a fork
        numpy_random.seed()
    atexit.register(gc.collect)  # closes files and databases, since the child skips the interpreter's finalization
    runpy.run_module("freshrl", run_name="__main__")


if __name__ == "__main__":
    if sys.platform == "linux":  # macOS's system frameworks, which these modules load, are not fork-safe
        _preload_modules()
    try:
        _serve_requests(Connection(int(sys.argv[1])))
    except EOFError, ConnectionError:  # the parent has exited
        os._exit(0)  # a normal exit would wait for the children, which wait for their stdin to close

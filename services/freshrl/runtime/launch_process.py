"""Runs a launch in a child process, and returns its links, its progress and its result as objects.

It uses `subprocess`, because `multiprocessing` would import the caller's main module in the child.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any, Protocol, Self, cast

from freshrl.contracts.errors import FreshError
from freshrl.runtime.launch_options import SILENT, LaunchCallbacks, RunLinks
from freshrl.runtime.logging import configure_logging
from freshrl.storage.run_status import RunStatus

POLL_SECONDS = 0.05


class LaunchFunction[T](Protocol):
    """For example `partial(launch_run, env, run_directory, options)`. It and its result must be picklable."""

    def __call__(self, *, callbacks: LaunchCallbacks) -> T: ...


class LaunchProcess[T]:
    """The launch prints nothing. It receives SIGTERM when the context exits, or when this process does."""

    def __init__(
        self, function: LaunchFunction[T], *, max_cores: int | None = None, is_interactive: bool = False
    ) -> None:
        """`max_cores` limits the core count from which the launch derives its numbers of processes and threads.

        If `is_interactive`, the launch reports its progress, and Ctrl-C reaches it only through `interrupt`.
        """
        request = pickle.dumps((function, is_interactive))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        if max_cores:
            environment["LOKY_MAX_CPU_COUNT"] = str(max_cores)
        self._replies: dict[str, Any] = {}
        self._events: deque[tuple[str, bytes]] = deque()
        self._is_stop_requested = False
        self._connection, child_connection = Pipe()
        with child_connection:
            descriptor = child_connection.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(descriptor)],
                env=environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[descriptor],
                process_group=0 if is_interactive else None,
            )
        # In a thread, so that a slow callback cannot block the child, and Ctrl-C cannot interrupt a partial message.
        self._receiver = threading.Thread(target=self._exchange_messages, args=[request], daemon=True)
        self._receiver.start()

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def has_links(self) -> bool:
        """True once the run exists, and a signal stops its services in order."""
        return "links" in self._replies

    def wait_for_links(self, callbacks: LaunchCallbacks = SILENT) -> RunLinks:
        return cast(RunLinks, self._wait_for_reply("links", callbacks))

    def wait_for_result(self, callbacks: LaunchCallbacks = SILENT) -> T:
        """Calls `callbacks` in this thread."""
        result = self._wait_for_reply("result", callbacks)
        self.process.wait()
        return cast(T, result)

    def interrupt(self) -> None:
        """The first call ends training, and the second skips the final evaluation."""
        self._is_stop_requested = True
        self.process.send_signal(signal.SIGINT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()
        with socket.socket(fileno=os.dup(self._connection.fileno())) as duplicate, suppress(OSError):
            duplicate.shutdown(socket.SHUT_RDWR)  # ends the thread even if a fork of the child holds the other end
        self._receiver.join()
        self._connection.close()

    def _exchange_messages(self, request: bytes) -> None:
        with suppress(EOFError, OSError):
            self._connection.send_bytes(request)
            while True:
                self._events.append(self._connection.recv())

    def _wait_for_reply(self, reply_kind: str, callbacks: LaunchCallbacks) -> object:
        """Raises the child's error, if it failed before it sent this reply."""
        with ExitStack() as status_line_stack:
            update_status_line = None
            while reply_kind not in self._replies and (self._receiver.is_alive() or self._events):
                if not self._events:
                    time.sleep(POLL_SECONDS)
                    continue
                kind, pickled_value = self._events.popleft()
                value = pickle.loads(pickled_value)
                match kind:
                    case "message":
                        callbacks.on_message(value)
                    case "status_line" if value is None:
                        status_line_stack.close()
                        update_status_line = None
                    case "status_line":
                        update_status_line = update_status_line or status_line_stack.enter_context(
                            callbacks.open_status_line()
                        )
                        update_status_line(value)
                    case "status":
                        if self._is_current_status() and callbacks.should_stop(value):
                            self._request_stop()
                    case _:
                        self._replies[kind] = value
                        if kind == "links":
                            callbacks.on_links(value)
        if reply_kind in self._replies:
            return self._replies[reply_kind]
        exit_status = self.process.wait()
        raise self._replies.get("error") or FreshError(f"launch process {self.pid} exited with status {exit_status}")

    def _is_current_status(self) -> bool:
        """False if a newer one is queued behind a slow callback, or if training is already stopping."""
        return not self._is_stop_requested and all(kind != "status" for kind, _ in self._events.copy())

    def _request_stop(self) -> None:
        """Not a signal, which would skip the final evaluation if training has just reached its limit."""
        self._is_stop_requested = True
        with suppress(OSError):
            self._connection.send("stop")


def _run_child(connection: Connection) -> None:
    send_lock, is_stop_requested = threading.Lock(), threading.Event()

    def send_event(kind: str, value: object) -> None:
        with send_lock, suppress(ConnectionError):  # the parent has exited
            connection.send((kind, pickle.dumps(value)))

    @contextmanager
    def open_status_line() -> Iterator[Callable[[str], None]]:
        yield partial(send_event, "status_line")
        send_event("status_line", None)

    def should_stop(status: RunStatus) -> bool:
        send_event("status", status)
        return is_stop_requested.is_set()

    def watch_parent() -> None:
        with suppress(EOFError, OSError):
            while connection.recv():
                is_stop_requested.set()
        os.kill(os.getpid(), signal.SIGTERM)

    os.set_inheritable(connection.fileno(), False)
    configure_logging("warning")
    function, is_interactive = connection.recv()
    threading.Thread(target=watch_parent, daemon=True).start()
    callbacks = LaunchCallbacks(on_links=partial(send_event, "links"))
    if is_interactive:
        on_message = partial(send_event, "message")
        callbacks = replace(
            callbacks, on_message=on_message, open_status_line=open_status_line, should_stop=should_stop
        )
    try:
        send_event("result", function(callbacks=callbacks))
    except (FreshError, OSError) as error:
        send_event("error", error)
        sys.exit(1)


if __name__ == "__main__":
    try:
        _run_child(Connection(int(sys.argv[1])))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)

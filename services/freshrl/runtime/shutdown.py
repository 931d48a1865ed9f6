"""Turns signals into shutdown requests."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from freshrl.runtime.supervisor_pipe import is_supervised

GRACE_SECONDS = 8


class ShutdownEvent(threading.Event):
    """Also the liveness heartbeat: every loop and long job polls it, so a main thread that stops polling is hung."""

    def __init__(self) -> None:
        super().__init__()
        self.last_poll_time = time.monotonic()

    def is_set(self) -> bool:
        return self.wait(0)

    def wait(self, timeout: float | None = None) -> bool:
        if threading.current_thread() is threading.main_thread():
            self.last_poll_time = time.monotonic()
        return super().wait(timeout)


def create_shutdown_event() -> ShutdownEvent:
    """Set by SIGTERM, SIGINT or the supervisor's exit. The process is terminated `GRACE_SECONDS` later."""
    shutdown_event = ShutdownEvent()

    def shut_down() -> None:
        shutdown_event.set()
        time.sleep(GRACE_SECONDS)
        os._exit(1)  # the process is blocked on a server, and a service may exit at any moment without data loss

    for signal_number in signal.SIGTERM, signal.SIGINT:
        # In a new thread, because the interrupted thread may hold the event's lock.
        signal.signal(signal_number, lambda *_: threading.Thread(target=shut_down, daemon=True).start())

    def watch_supervisor() -> None:
        os.read(sys.stdin.fileno(), 1)  # a pipe that closes when the supervisor exits, even on SIGKILL
        shut_down()

    if is_supervised():
        threading.Thread(target=watch_supervisor, daemon=True).start()
    return shutdown_event


@contextmanager
def capture_signals() -> Iterator[list[int]]:
    """Yield a list that receives SIGINT, SIGTERM and SIGHUP, and restore the previous handlers on exit.

    Outside the main thread, which alone may set handlers, the list stays empty.
    """
    received_signals: list[int] = []
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
                if signal_number == signal.SIGHUP and signal.getsignal(signal_number) == signal.SIG_IGN:
                    continue  # started by nohup
                previous_handler = signal.signal(signal_number, lambda number, _: received_signals.append(number))
                stack.callback(signal.signal, signal_number, previous_handler or signal.SIG_DFL)
        yield received_signals

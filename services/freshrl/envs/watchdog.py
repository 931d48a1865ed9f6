"""Interrupts a call into an environment that does not return.

A thread counts ticks while a call is in progress, then signals the main thread. A call therefore costs no system
call, and time in which the whole process was suspended does not count.
"""

import faulthandler
import math
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from freshrl.contracts.errors import BackendUnavailableError

TICK_SECONDS = 0.25
FIRST_CALL_FACTOR = 12
"""The first call of each method may start a simulator or compile code, so its timeout is this much longer."""
SLOWEST_CALL_FACTOR = 4
MAX_BACKOFF = 16
BACKOFF_RESET_CALLS = 1000
SHUTDOWN_TIMEOUT_SECONDS = 1
EXIT_DELAY_SECONDS = 20

log = structlog.get_logger()


class CallTimeout(BaseException):
    """Not an `Exception`, so that an environment's own retry loop does not catch it."""


@dataclass
class _Call:
    method: str
    timeout_seconds: float
    warning_seconds: float = math.inf
    elapsed_seconds: float = 0
    is_overdue: bool = False


class Watchdog:
    """The timeout adapts: it exceeds the longest call that returned, and doubles while timeouts keep recurring."""

    def __init__(self) -> None:
        self._call: _Call | None = None
        self._thread: threading.Thread | None = None
        self._slowest_seconds: dict[str, float] = {}
        self._backoff, self._calls_since_timeout = 1, 0
        self._is_stopping: Callable[[], bool] = lambda: False
        self._exit_timeout_seconds = 0.0

    def cancel_calls_when(self, is_stopping: Callable[[], bool]) -> None:
        """Once `is_stopping()` is true, a call raises `BackendUnavailableError` after `SHUTDOWN_TIMEOUT_SECONDS`."""
        self._is_stopping = is_stopping

    def exit_if_uninterruptible(self, timeout_seconds: float) -> None:
        """For a process that gets restarted: exit if a call ignores the signal or holds the GIL for too long."""
        self._exit_timeout_seconds = FIRST_CALL_FACTOR * timeout_seconds

    def call[R](self, method: str, timeout_seconds: float, function: Callable[[], R]) -> R:
        """Return `function()`, or raise `CallTimeout`. Only the main thread can be interrupted."""
        if threading.current_thread() is not threading.main_thread():
            return function()
        if self._thread is None:
            signal.signal(signal.SIGUSR2, self._interrupt_call)
            self._thread = threading.Thread(target=self._monitor_calls, daemon=True)
            self._thread.start()
        slowest_seconds = self._slowest_seconds.get(method)
        if slowest_seconds is None:
            call = _Call(method, FIRST_CALL_FACTOR * timeout_seconds, warning_seconds=2 * timeout_seconds)
        else:
            call = _Call(method, max(self._backoff * timeout_seconds, SLOWEST_CALL_FACTOR * slowest_seconds))
        try:
            self._call = call
            result = function()
        except CallTimeout:
            if self._is_stopping():
                raise BackendUnavailableError(f"the environment's {method}() was canceled at shutdown") from None
            if self._calls_since_timeout < BACKOFF_RESET_CALLS:
                self._backoff = min(2 * self._backoff, MAX_BACKOFF)
            self._calls_since_timeout = 0
            raise
        finally:
            self._call = None
        self._slowest_seconds[method] = max(slowest_seconds or 0, call.elapsed_seconds)
        self._calls_since_timeout += 1
        if self._calls_since_timeout == BACKOFF_RESET_CALLS:
            self._backoff = 1
        return result

    def _interrupt_call(self, *_: object) -> None:
        if (call := self._call) and call.is_overdue:
            raise CallTimeout(f"did not return within {call.elapsed_seconds:g} s")

    def _monitor_calls(self) -> None:
        main_thread_id = threading.main_thread().ident or 0
        while True:
            if call := self._call:
                call.elapsed_seconds += TICK_SECONDS
                if call.elapsed_seconds >= call.warning_seconds:
                    call.warning_seconds = math.inf
                    reason = f"the first {call.method}() has not returned; its timeout is {call.timeout_seconds:g} s"
                    log.error("waiting for the environment", reason=reason)
                timeout = SHUTDOWN_TIMEOUT_SECONDS if self._is_stopping() else call.timeout_seconds
                if call.elapsed_seconds >= timeout:
                    if self._exit_timeout_seconds and not call.is_overdue:
                        faulthandler.dump_traceback_later(EXIT_DELAY_SECONDS, exit=True)
                    call.is_overdue = True
                    signal.pthread_kill(main_thread_id, signal.SIGUSR2)
            if self._exit_timeout_seconds and not (call and call.is_overdue):
                # This timer runs without the GIL, so it expires if this thread can no longer postpone it.
                faulthandler.dump_traceback_later(self._exit_timeout_seconds, exit=True)
            time.sleep(TICK_SECONDS)


watchdog = Watchdog()
"""A singleton, because signal handlers are process-wide."""

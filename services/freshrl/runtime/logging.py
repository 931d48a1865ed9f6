"""Structured logs on stderr, in logfmt."""

import os
import re
import sys
from contextlib import suppress

import structlog
from structlog.typing import EventDict

from freshrl.runtime.supervisor_pipe import notify_supervisor

MAX_FORWARDED_ERRORS = 10


class _ErrorForwarder:
    """Sends each kind of error to the supervisor once, so that the user sees it without opening a log."""

    def __init__(self) -> None:
        self._forwarded_kinds: set[str] = set()

    def __call__(self, _: object, level: str, event: EventDict) -> EventDict:
        if level == "error" and len(self._forwarded_kinds) < MAX_FORWARDED_ERRORS:
            message = f"Warning: {event['event']}: {event.get('reason', 'see the logs')}"
            if (kind := re.sub(r"\d+", "", message)) not in self._forwarded_kinds:
                self._forwarded_kinds.add(kind)
                notify_supervisor(message)
        return event


class _StderrLogger(structlog.PrintLogger):
    def msg(self, message: str) -> None:
        with suppress(OSError):  # a full disk must not crash the service that reports it
            os.write(sys.stderr.fileno(), f"{message}\n".encode(errors="backslashreplace"))

    info = warning = error = msg


def configure_logging(min_level: str = "info", **context: str) -> None:
    """`context` is added to every log line."""
    structlog.configure(
        processors=[
            _ErrorForwarder(),
            lambda _, __, event: {**context, **event},
            structlog.processors.TimeStamper("iso"),
            structlog.processors.add_log_level,
            structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(min_level),
        logger_factory=lambda *_: _StderrLogger(),
    )

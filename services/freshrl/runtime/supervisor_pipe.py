"""The child's end of the pipe that carries messages to the supervisor, which shows them to the user."""

import os
from contextlib import suppress

PIPE_VARIABLE = "FRESHRL_SUPERVISED"
"""The environment variable that holds the pipe's file descriptor."""
MAX_MESSAGE_LENGTH = 1000


def is_supervised() -> bool:
    return bool(os.environ.get(PIPE_VARIABLE))


def notify_supervisor(message: str) -> None:
    if is_supervised():
        line = " ".join(message.split())[:MAX_MESSAGE_LENGTH]
        with suppress(OSError):  # the pipe is full, or the supervisor has exited
            os.write(int(os.environ[PIPE_VARIABLE]), f"{line}\n".encode(errors="backslashreplace"))

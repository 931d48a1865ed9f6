"""Polls for a condition that another thread or process makes true."""

import time


def wait_until(condition, timeout_seconds=60):
    """Return the first truthy result of `condition()`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition is still false after timeout_seconds={timeout_seconds}"
        time.sleep(0.02)
    return result

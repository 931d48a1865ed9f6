"""A long computation as a generator that yields after each small unit of work, so its caller can interleave others."""

from collections.abc import Generator

type Job[R] = Generator[None, None, R]


def run_job[R](job: Job[R]) -> R:
    """Run `job` to completion and return its result."""
    try:
        while True:
            next(job)
    except StopIteration as completion:
        result: R = completion.value
        return result

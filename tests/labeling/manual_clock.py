import time


class ManualClock:
    """A clock that advances only on request. It starts at the current Unix time."""

    def __init__(self):
        self._now = time.time()

    def __call__(self):
        return self._now

    def advance(self, seconds):
        self._now += seconds

"""Decides which environments are stepped in a chunk, by the measured duration of a step."""

from collections import deque
from statistics import median_low

from freshrl.contracts.settings import ActorSettings

DURATION_SAMPLE_COUNT = 64
GOLDEN_RATIO = (1 + 5**0.5) / 2


class StepBudget:
    """Keeps a chunk within `actor.chunk_seconds`, so that new weights and labels take effect in a slow environment.

    A chunk then steps only some of the environments, in rotation. Their segments keep the length that clips need.
    """

    def __init__(self, settings: ActorSettings) -> None:
        self._settings = settings
        self._durations: deque[float] = deque(maxlen=DURATION_SAMPLE_COUNT)
        # Exploration rates are ordered by index, so consecutive entries are far apart.
        self._rotation = deque(sorted(range(settings.envs), key=lambda index: index * GOLDEN_RATIO % 1))

    def record_step(self, seconds: float) -> None:
        self._durations.append(seconds)

    @property
    def max_env_count(self) -> int:
        """All environments, until a step has been measured."""
        settings = self._settings
        env_seconds = settings.chunk_steps * median_low(self._durations or [0])
        if not settings.chunk_seconds or env_seconds * settings.envs <= settings.chunk_seconds:
            return settings.envs
        return max(1, int(settings.chunk_seconds / env_seconds))

    def select_envs(self) -> list[int]:
        """The indices for the next chunk, in ascending order."""
        env_count = self.max_env_count
        self._rotation.rotate(-env_count)
        return sorted(list(self._rotation)[-env_count:])

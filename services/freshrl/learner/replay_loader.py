"""Moves chunks from the object store into the replay buffer, and deletes those that it evicts."""

from collections.abc import Callable

import numpy as np
import structlog

from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.experience import Chunk
from freshrl.messaging.service import ServiceContext
from freshrl.storage.run_stats import RunStatsRepository

log = structlog.get_logger()


class ReplayLoader:
    def __init__(
        self,
        context: ServiceContext,
        run_stats: RunStatsRepository,
        trainer: OffPolicyTrainer,
        rng: np.random.Generator,
        clock: Callable[[], float],
    ) -> None:
        self._store, self._vector_size = context.store, context.manifest.env.vector_size
        self._run_stats, self._trainer, self._clock = run_stats, trainer, clock
        stored_keys = run_stats.list_chunk_keys()
        # In random order, so that a partly restored buffer is an unbiased sample.
        self._keys_to_restore = dict.fromkeys(stored_keys[index] for index in rng.permutation(len(stored_keys)))
        self._evicted_keys: list[str] = []

    @property
    def is_restoring(self) -> bool:
        return bool(self._keys_to_restore)

    def restore_chunks(self, seconds: float) -> None:
        """Load chunks that a previous learner counted, for at most about `seconds`, so that training is not delayed."""
        end_time = self._clock() + seconds
        while self._keys_to_restore and self._clock() < end_time:
            key = next(reversed(self._keys_to_restore))
            try:
                self._evicted_keys += self._trainer.add_chunk(key, self._read_chunk(key), is_new=False)
            except InvalidDataError as error:
                log.warning("invalid chunk excluded from replay", key=key, reason=str(error))
                self._evicted_keys.append(key)
            del self._keys_to_restore[key]
            if not self._keys_to_restore:
                log.info("replay refilled", steps=self._trainer.replay.transition_count)

    def load_new_chunk(self, key: str) -> int:
        """Count and load a chunk, and return its number of steps: 0 if it was counted before."""
        if key in self._trainer.replay or key in self._keys_to_restore or key in self._evicted_keys:
            return 0
        chunk = self._read_chunk(key)
        step_count = int(chunk.is_transition.sum())
        self._run_stats.add_chunk(key, step_count, chunk.header.episodes)
        self._evicted_keys += self._trainer.add_chunk(key, chunk)
        return step_count

    def delete_evicted_chunks(self) -> None:
        while self._evicted_keys:
            self._store.delete(self._evicted_keys[-1])
            self._run_stats.remove_chunk(self._evicted_keys[-1])
            self._evicted_keys.pop()

    def _read_chunk(self, key: str) -> Chunk:
        chunk = Chunk.from_bytes(self._store.get(key), self._vector_size)
        self._trainer.replay.validate_chunk(chunk)
        return chunk

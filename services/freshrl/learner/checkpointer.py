"""Saves the trainer's state in the background, and restores it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import structlog

from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.contracts.artifacts import PolicyHeader
from freshrl.contracts.errors import BackendUnavailableError
from freshrl.learner.recovery import find_resume_weights
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.object_store import ObjectStore

log = structlog.get_logger()


class Checkpointer:
    def __init__(
        self, store: ObjectStore, trainer: OffPolicyTrainer, create_header: Callable[[], PolicyHeader]
    ) -> None:
        self._store, self._trainer, self._create_header = store, trainer, create_header
        self._series, self._executor = ArtifactSeries(store, "checkpoint", PolicyHeader), ThreadPoolExecutor(1)
        self._pending_write: Future[str] | None = None
        self._saved_update_count: int | None = 0

    def restore(self, recorded_update_count: int, *, is_pretrained: bool = False) -> None:
        """Raises `FreshError` if the run has had updates and has no intact weights."""
        artifact = find_resume_weights(self._store, recorded_update_count, is_pretrained=is_pretrained)
        if artifact and artifact.key.startswith("checkpoint/"):
            self._trainer.load_checkpoint(artifact.arrays, artifact.header.updates)
        elif artifact:
            if (update_count := artifact.header.updates) or recorded_update_count:
                reason = f"resuming from {artifact.key}, at {update_count:,} updates, with a new optimizer state"
                log.error("no intact checkpoint", reason=reason)
            self._trainer.load_policy(artifact.arrays, update_count)
        self._saved_update_count = self._trainer.update_count

    def save(self) -> None:
        """Start writing a checkpoint, unless there was no update since the last one."""
        self._finish_write()
        if self._trainer.update_count != self._saved_update_count:
            header, arrays = self._create_header(), self._trainer.export_checkpoint()
            self._pending_write = self._executor.submit(self._series.put, header.epoch, header.version, header, arrays)
            self._saved_update_count = header.updates

    def save_and_wait(self) -> None:
        self.save()
        if self._pending_write:
            self._pending_write.result()

    def _finish_write(self) -> None:
        write, self._pending_write = self._pending_write, None
        if write and (error := write.exception()):
            self._saved_update_count = None
            if not isinstance(error, BackendUnavailableError):
                raise error
            log.warning("checkpoint not saved", cause=str(error))

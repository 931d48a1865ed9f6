"""Logs a run's progress as TensorBoard scalars, indexed by environment steps."""

from contextlib import suppress
from pathlib import Path

from tensorboard.summary import Writer

from freshrl.contracts.artifacts import FnnHeader, PolicyHeader
from freshrl.runs.layout import TENSORBOARD_DIRECTORY
from freshrl.storage.artifacts import ArtifactSeries, read_validations
from freshrl.storage.object_store import ObjectStore
from freshrl.storage.run_status import RunStatus

LOG_INTERVAL_SECONDS = 3


class TensorBoardLogger:
    """Logs only the validations that are newer than itself, so that a resumed run's curves continue."""

    def __init__(self, run_directory: Path, store: ObjectStore) -> None:
        self._store, self._logged_keys = store, set(store.list_keys("validations"))
        self._writer = Writer(str(run_directory / TENSORBOARD_DIRECTORY))
        self._policies, self._policy_key = ArtifactSeries(store, "policy", PolicyHeader), ""
        self._fnns, self._fnn_key = ArtifactSeries(store, "fnn", FnnHeader), ""
        self._previous_status: RunStatus | None = None

    def log_status(self, status: RunStatus, *, is_final: bool = False) -> None:
        scalars = {
            "score/training": status.training_score,
            "feedback/labels": status.labels,
            "feedback/unsure": status.unsure,
            "feedback/fnn_version": status.fnn_version,
            "learner/updates": status.updates,
        }
        if (previous := self._previous_status) and not is_final:
            step_count, elapsed_seconds = status.steps - previous.steps, status.seconds - previous.seconds
            if elapsed_seconds < LOG_INTERVAL_SECONDS or not step_count:
                return
            scalars["learner/steps_per_second"] = step_count / elapsed_seconds
        self._write_scalars(scalars | self._read_training_scalars(), status.steps)
        new_keys = [key for key in self._store.list_keys("validations") if key not in self._logged_keys]
        for header in read_validations(self._store, new_keys):
            if validation := header.validation:
                scores = {"score/validation": header.score, "score/stuck_episodes": validation.stalled}
                self._write_scalars(scores | {"feedback/validated_trust": header.trust}, header.steps)
        self._logged_keys.update(new_keys)
        self._previous_status = status

    def close(self) -> None:
        with suppress(OSError):
            self._writer.close()

    def _read_training_scalars(self) -> dict[str, float | None]:
        """From the headers of the newest policy and the newest FNN, unless they were logged before."""
        scalars: dict[str, float | None] = {}
        if policy := self._policies.read_latest(after=self._policy_key):
            self._policy_key = policy.key
            scalars |= {"learner/loss": policy.header.loss, "feedback/trust": policy.header.trust}
        if fnn := self._fnns.read_latest(after=self._fnn_key):
            self._fnn_key, header = fnn.key, fnn.header
            accuracy = header.held_out_right / header.held_out_labels if header.held_out_labels else None
            scalars |= {"feedback/fnn_loss": header.loss, "feedback/fnn_accuracy": accuracy}
        return scalars

    def _write_scalars(self, scalars: dict[str, float | None], step: int) -> None:
        with suppress(OSError):  # a full disk must not stop the run
            for tag, value in scalars.items():
                if value is not None:
                    self._writer.add_scalar(tag, value, step)
            self._writer.flush()

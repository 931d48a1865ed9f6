"""Applies label revisions to the feedback buffer. They may arrive in any order, and more than once."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import structlog
from pydantic import ValidationError

from freshrl.contracts import object_keys
from freshrl.contracts.array_dict import ArrayDict, are_finite, count_rows, index_arrays, stack_arrays
from freshrl.contracts.artifacts import FeedbackBufferHeader
from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.experience import NO_ACTION, Clip, to_action_indices
from freshrl.contracts.labels import Label, LabelRevision
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.serialization import Array
from freshrl.envs.preprocessing import build_states, preprocess_observation
from freshrl.feedback.buffer import FeedbackBuffer
from freshrl.feedback.label_steps import expand_label
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.object_store import ObjectStore

SAVE_FRACTION, SAVE_COUNT_BOUNDS = 0.05, (32, 500)
"""The buffer is saved once this fraction of its labels has changed, clipped to these bounds."""

log = structlog.get_logger()


class LabelSynchronizer:
    def __init__(
        self, manifest: RunManifest, store: ObjectStore, is_stopping: Callable[[], bool] = lambda: False
    ) -> None:
        self._spec, self._settings = manifest.state_spec, manifest.settings.fnn
        self._store, self._is_stopping = store, is_stopping
        self._saved_buffers = ArtifactSeries(store, "buffer", FeedbackBufferHeader)
        self.buffer = FeedbackBuffer(self._spec, self._settings)
        self.contiguous_revision = 0
        """Every revision up to this one has been applied."""
        self.changed_ids: set[int] = set()
        """The labels that were added, changed or withdrawn since the FNN was last trained."""
        self.reset_revisions: set[int] = set()
        """Revisions that reinitialize the FNN: snapshots, and those with a banned or failed labeler's labels."""
        self._out_of_order_revisions: set[int] = set()
        self._highest_known_revision = self._unsaved_count = 0
        self._cached_clip: tuple[str, Clip] | None = None

    @property
    def latest_revision(self) -> int:
        return max(self._out_of_order_revisions, default=self.contiguous_revision)

    @property
    def gaps(self) -> list[int]:
        """The revisions before `latest_revision` that have not been applied."""
        candidates = range(self.contiguous_revision + 1, self.latest_revision)
        return [number for number in candidates if number not in self._out_of_order_revisions]

    def restore(self, trained_revision: int, trained_gaps: Sequence[int] = ()) -> None:
        """Load the last saved buffer and the revisions since. The arguments are those of the newest FNN's header."""
        self._highest_known_revision = trained_revision
        saved = self._saved_buffers.read_latest()
        if saved and saved.header.format == FeedbackBufferHeader.model_fields["format"].default:
            try:
                self.buffer.load_state(saved.arrays)
                self.contiguous_revision, self.reset_revisions = saved.header.revision, set(saved.header.bans)
            except InvalidDataError as error:
                log.warning("rebuilding the feedback buffer from the clips", reason=str(error))
        last_applied_key = object_keys.format_revision_key(self.contiguous_revision)
        for key in [key for key in self._store.list_keys("labels") if key > last_applied_key]:
            try:
                self.apply_revision(key)
            except InvalidDataError as error:
                log.error("invalid revision skipped", key=key, reason=str(error))
        revisions = self.buffer["revision"]
        self.changed_ids = set(
            self.buffer["id"][(revisions > trained_revision) | np.isin(revisions, trained_gaps)].tolist()
        )

    def save_if_due(self, lease_epoch: int, version: int) -> None:
        """The saved buffer is a cache, so that `restore` does not read every clip."""
        if self._unsaved_count >= np.clip(SAVE_FRACTION * len(self.buffer), *SAVE_COUNT_BOUNDS):
            header = FeedbackBufferHeader(revision=self.contiguous_revision, bans=sorted(self.reset_revisions))
            self._saved_buffers.put(lease_epoch, version, header, self.buffer.export_state())
            self._unsaved_count = 0

    def apply_revision(self, key: str) -> None:
        """`key` was published, so `catch_up` reports it as missing if this raises `InvalidDataError`."""
        self._highest_known_revision = max(self._highest_known_revision, object_keys.parse_revision(key))
        self._read_and_apply(key)

    def catch_up(self) -> int | None:
        """Apply stored revisions whose messages never arrived, as when a stale leader acknowledged them.

        Returns the first revision that cannot be read, if it or a later one has been published.
        """
        previous_revision = -1
        with suppress(InvalidDataError):
            while self.contiguous_revision != previous_revision:
                previous_revision = self.contiguous_revision
                self._read_and_apply(object_keys.format_revision_key(previous_revision + 1))
        return self.contiguous_revision + 1 if self._highest_known_revision > self.contiguous_revision else None

    def _read_and_apply(self, key: str) -> None:
        try:
            revision = LabelRevision.model_validate_json(self._store.get(key))
        except ValidationError as error:
            raise InvalidDataError(f"{key} is not a valid label revision: {error}") from error
        if revision.number <= self.contiguous_revision:
            return  # already applied, or superseded by a snapshot
        if revision.snapshot or any(label.banned for label in revision.labels):
            self.reset_revisions.add(revision.number)
        for label in revision.labels:
            if self._is_stopping():
                return  # the next trainer reads this revision from the store
            self._apply_label(label, revision.number)
        if revision.snapshot:
            for label_id in np.unique(self.buffer["id"][self.buffer["revision"] < revision.number]).tolist():
                self._withdraw_label(label_id, revision.number)
            self.contiguous_revision = revision.number
            self._out_of_order_revisions = {
                number for number in self._out_of_order_revisions if number > revision.number
            }
        else:
            self._out_of_order_revisions.add(revision.number)
        while self.contiguous_revision + 1 in self._out_of_order_revisions:
            self.contiguous_revision += 1
            self._out_of_order_revisions.remove(self.contiguous_revision)

    def _apply_label(self, label: Label, revision: int) -> None:
        if (stored_revision := self.buffer.get_revision(label.id)) >= revision:
            return
        try:
            clip = self._read_clip(label.clip)
            steps = expand_label(label, clip, self._spec)
            self.buffer.put_steps(label, steps, self._build_states(clip, steps.steps), revision)
        except InvalidDataError as error:  # one corrupt clip must not discard the rest of the revision
            log.error("invalid label skipped", label=label.id, reason=str(error))
            self._withdraw_label(label.id, revision)  # its earlier value is outdated
            return
        self._unsaved_count += 1
        if self._settings.learn_unsure or label.verdict != "unsure" or stored_revision:
            self.changed_ids.add(label.id)

    def _withdraw_label(self, label_id: int, revision: int) -> None:
        if self.buffer.withdraw(label_id, revision):
            self._unsaved_count += 1
            self.changed_ids.add(label_id)

    def _read_clip(self, clip_id: str) -> Clip:
        if not self._cached_clip or self._cached_clip[0] != clip_id:  # a clip's labels are consecutive
            clip = Clip.from_bytes(self._store.get(object_keys.format_clip_key(clip_id)))
            if not (are_finite(clip.earlier_observations) and are_finite(clip.observations)):
                raise InvalidDataError(f"clip {clip_id} has an observation that is NaN or infinite as float32")
            self._cached_clip = clip_id, clip
        return self._cached_clip[1]

    def _build_states(self, clip: Clip, steps: Array) -> ArrayDict:
        """`steps` are in ascending order. Each observation that they need is preprocessed once."""
        spec, stop, earlier_count = self._spec, int(steps[-1]) + 1, count_rows(clip.earlier_observations)
        start = max(-earlier_count, int(steps[0]) + 1 - spec.stack_size)
        observations = (
            index_arrays(clip.earlier_observations if step < 0 else clip.observations, step)
            for step in range(start, stop)
        )
        frames = stack_arrays([preprocess_observation(observation, spec) for observation in observations])
        actions = to_action_indices(clip.actions[:stop]).astype(np.int64)
        for _, first_stop in clip.header.segments[:1]:
            actions[first_stop : first_stop + clip.header.padding_steps] = NO_ACTION
        return build_states(steps - start, frames, [*clip.header.earlier_actions, *actions.tolist()], spec)

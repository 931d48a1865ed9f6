"""Imports a Minari dataset's episodes into a run, as the demonstrations of one labeler."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import sqlalchemy as sa

from freshrl.contracts import object_keys
from freshrl.contracts.clip_builder import EARLIER_ACTIONS
from freshrl.contracts.demonstration_clips import MAX_CLIP_STEPS, PlayedStep, build_demonstration_clip
from freshrl.contracts.errors import FreshError
from freshrl.contracts.experience import Clip, to_action_indices
from freshrl.contracts.manifest import RunManifest
from freshrl.labeling.clip_ids import get_clip_identity
from freshrl.labeling.labeler_rows import lock_labeler
from freshrl.labeling.labeler_status import SUSPENDED_STATUSES, apply_event
from freshrl.labeling.labelers import LabelerRepository
from freshrl.labeling.play_labels import PlayLabel, register_played_clip
from freshrl.labeling.tables import answers
from freshrl.runs.location import RunLocation, StrPath
from freshrl.runs.minari_import import MinariReader


class DemonstrationImport(NamedTuple):
    labeler_name: str
    new_step_count: int
    existing_step_count: int


def import_demonstrations(
    run_directory: StrPath, dataset_id: str, *, max_episodes: int | None = None, allow_other_env: bool = False
) -> DemonstrationImport:
    """Idempotent, so an interrupted import can be repeated. If any episode is invalid, none is imported."""
    manifest, store, database = RunLocation.from_directory(run_directory).open()
    with closing(database):
        reader = MinariReader(dataset_id, manifest.state_spec, allow_other_env=allow_other_env)
        if not (total_step_count := sum(map(len, reader.read_episodes(max_episodes)))):
            raise FreshError(f"the dataset {dataset_id!r} has no steps")
        name, new_step_count = f"minari:{dataset_id}", 0
        with database.write() as connection:
            labeler_id = LabelerRepository(database, manifest.run).get_or_create_labeler(connection, name, "person")
            labeler = lock_labeler(connection, labeler_id)
            if (status := labeler.status) in SUSPENDED_STATUSES:
                raise FreshError(f"the labeler {name!r} is {status}: `freshrl crowd resume` allows an import again")
            apply_event(connection, labeler, "qualify")  # the owner chose the dataset, which cannot answer gold tasks
            existing_ids = connection.scalars(sa.select(answers.c.clip).filter_by(labeler=labeler_id))
            existing_identities = set(map(get_clip_identity, existing_ids))  # `freshrl move` may change an id
        for clip_id, clip in _build_clips(manifest, labeler.pseudonym, reader.read_episodes(max_episodes)):
            if get_clip_identity(clip_id) not in existing_identities:
                store.put(object_keys.format_clip_key(clip_id), clip.to_bytes())
                actions = to_action_indices(clip.actions).tolist()
                labels = [PlayLabel("demonstration", 0, len(actions) - 1)]
                register_played_clip(database, manifest, labeler_id, clip_id, actions, labels, 0, is_imported=True)
                new_step_count += len(actions)
    return DemonstrationImport(name, new_step_count, total_step_count - new_step_count)


def _build_clips(
    manifest: RunManifest, pseudonym: str, episodes: Iterable[list[PlayedStep]]
) -> Iterator[tuple[str, Clip]]:
    """A clip's id depends on its position, its content and its labeler's `pseudonym`.

    The database may hold the same steps for another run, or for a labeler that has been erased.
    """
    for episode_index, steps in enumerate(episodes):
        for start in range(0, len(steps), MAX_CLIP_STEPS):
            earlier_steps = steps[max(0, start - EARLIER_ACTIONS) : start]
            clip = build_demonstration_clip(manifest.state_spec, earlier_steps, steps[start : start + MAX_CLIP_STEPS])
            digest = hashlib.blake2b(f"{pseudonym} {episode_index} {start}".encode(), digest_size=16)
            for array in clip.actions, *clip.observations.values():
                digest.update(array.tobytes())
            yield digest.hexdigest(), clip

"""Moves a stopped run from its directory to the servers, or back.

The run is copied, writing the manifest commits the copy, and only then is the source deleted.
"""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

import sqlalchemy as sa
from pydantic import ValidationError

from freshrl.contracts import object_keys
from freshrl.contracts.errors import FreshError
from freshrl.contracts.labels import LabelRevision
from freshrl.contracts.manifest import MANIFEST_KEY
from freshrl.labeling import tables
from freshrl.runs import table_copy
from freshrl.runs.layout import SQLITE_FILES, STORE_DIRECTORY
from freshrl.runs.location import RunLocation
from freshrl.storage import run_stats
from freshrl.storage.object_store import ObjectStore

CONCURRENT_REQUESTS = 8
EXCLUDED_PREFIXES = "buffer/", "beliefs/", "footage/", "chunks/"
"""The first two hold the old answer ids. Only the source's bus refers to recordings and to uncounted chunks."""


def move_run(location: RunLocation, *, to_servers: bool) -> str:
    """Returns a summary for the user."""
    if not (location.backends.store and location.backends.database):
        raise FreshError("set FRESHRL_STORE and FRESHRL_DATABASE to the servers that the run moves to or from")
    embedded = replace(location, backends=location.backends.to_embedded())
    source, target = (embedded, location) if to_servers else (location, embedded)
    name, target_name = location.run_directory.name, "the servers" if to_servers else str(location.run_directory)
    manifest, source_store, source_database = source.open()
    if target.find_manifest():
        raise FreshError(f"cannot move to {target_name}: a run named {name} is there already")
    with embedded.lock():
        source.validate_no_lease_is_held(manifest, source_database)
        target_store, marker_key = target.open_store(), object_keys.format_transfer_key(manifest.run)
        is_retry = marker_key in target_store.list_keys(object_keys.TRANSFER_PREFIX)
        if not is_retry and run_stats.RunStatsRepository(target.open_database(), manifest.run).exists():
            raise FreshError(
                f"cannot move to {target_name}: {name} is a copy of a run that is there under another name"
            )
        target_store.put(marker_key, b"")
        try:
            answer_count = _copy_run(source, target, manifest.run)
        except BaseException:
            if not target.find_manifest():
                with target.open_database().write() as connection:
                    table_copy.delete_rows(connection, manifest.run)
                delete_objects(target_store)
                target_store.delete(marker_key)
            raise
        target_store.delete(marker_key)
        source_store.delete(MANIFEST_KEY)
        delete_objects(source_store)
        source_database.close()
        if to_servers:
            _delete_embedded_files(location.run_directory)
    return f"Moved the run, with its {answer_count:,} answers, to {target_name}"


def _copy_run(source: RunLocation, target: RunLocation, run: str) -> int:
    """Finally deletes the source's rows, so that it accepts no more answers. Returns the number of answers."""
    source_store, source_database, target_store = source.open_store(), source.open_database(), target.open_store()
    with source_database.read() as connection:
        rows = table_copy.read_rows(connection, run)
    try:
        with target.open_database().write() as connection:
            table_copy.delete_rows(connection, run)  # left by a move that was killed
            new_clip_ids = table_copy.map_conflicting_clip_ids(connection, rows, run)
            remap_revision = table_copy.write_rows(connection, rows, new_clip_ids)
    except sa.exc.IntegrityError as error:
        raise FreshError("a run with the same clips was moved at the same time: repeat this move") from error
    delete_objects(target_store)
    answer_ids = {row["id"] for row in rows[tables.answers]}

    def copy_object(key: str) -> None:
        data = source_store.get(key)
        if key.startswith("labels/"):
            with suppress(ValidationError):  # the FNN trainer requests a corrupt revision again
                revision = LabelRevision.model_validate_json(data)
                # After a restore, the store holds labels that the database does not.
                labels = [label for label in revision.labels if label.id in answer_ids]
                data = remap_revision(revision.model_copy(update={"labels": labels}).model_dump_json()).encode()
        stem = PurePosixPath(key).stem
        target_store.put(key.replace(stem, new_clip_ids.get(stem, stem)), data)

    counted_chunk_keys = {row["key"] for row in rows[run_stats.chunks]}
    keys = _list_object_keys(source_store)
    _apply_concurrently(
        copy_object, [key for key in keys if key in counted_chunk_keys or not key.startswith(EXCLUDED_PREFIXES)]
    )
    with source_database.write() as connection:
        connection.execute(tables.labelers.select().filter_by(run=run).with_for_update())  # blocks new answers
        if table_copy.read_rows(connection, run)[tables.answers] != rows[tables.answers]:
            raise FreshError(
                f"{source.run_directory.name} is still being labeled, so it was not moved: stop its services first"
            )
        target_store.put(MANIFEST_KEY, source_store.get(MANIFEST_KEY))
        table_copy.delete_rows(connection, run)
    source_database.close()
    return len(rows[tables.answers])


def _list_object_keys(store: ObjectStore) -> list[str]:
    return [key for prefix in object_keys.PREFIXES for key in store.list_keys(prefix)]


def delete_objects(store: ObjectStore) -> None:
    _apply_concurrently(store.delete, _list_object_keys(store))


def _delete_embedded_files(run_directory: Path) -> None:
    shutil.rmtree(run_directory / STORE_DIRECTORY)
    for name in SQLITE_FILES:
        (run_directory / name).unlink(missing_ok=True)


def _apply_concurrently(operation: Callable[[str], None], keys: list[str]) -> None:
    with ThreadPoolExecutor(CONCURRENT_REQUESTS) as executor:
        for _ in executor.map(operation, keys, buffersize=2 * CONCURRENT_REQUESTS):
            pass

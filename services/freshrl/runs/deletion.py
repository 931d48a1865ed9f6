"""Deletes a stopped run: its queues, objects, database rows and files."""

import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace

from freshrl.contracts.errors import FreshError
from freshrl.contracts.manifest import MANIFEST_KEY
from freshrl.contracts.messages import QUEUE_MESSAGES
from freshrl.runs import table_copy
from freshrl.runs.layout import LOCK_FILE, RUN_ENTRIES
from freshrl.runs.location import RunLocation
from freshrl.runs.transfer import delete_objects
from freshrl.storage.run_status import RunStatus, read_status


def delete_run(location: RunLocation, confirm: Callable[[RunStatus], object]) -> str:
    """`confirm` raises to cancel. The manifest outlives the data, so an interrupted deletion can be repeated.

    Returns a summary for the user.
    """
    run_directory = location.run_directory
    if location.backends.store and replace(location, backends=location.backends.to_embedded()).find_manifest():
        raise FreshError(
            f"{run_directory} holds a local run, but FRESHRL_STORE selects the servers. Unset the FRESHRL_* variables "
            "to delete the local run, or give a path that holds no run to delete that of the same name on the servers"
        )
    manifest, store, database = location.open()
    # With FRESHRL_STORE, a local directory of the run's name may be unrelated to the run.
    owns_directory = not location.backends.store or (run_directory / LOCK_FILE).exists()
    with closing(database), location.lock_stopped_run(manifest, database):
        confirm(read_status(manifest, database))
        location.validate_no_lease_is_held(manifest, database)  # a service may have started during the prompt
        if location.backends.bus:
            with closing(location.open_bus(manifest.run)) as bus:
                bus.delete_queues([message_type.topic for message_type in QUEUE_MESSAGES])
        delete_objects(store)
        with database.write() as connection:
            table_copy.delete_rows(connection, manifest.run)
            store.delete(MANIFEST_KEY)
    if not owns_directory:
        return f"Deleted {run_directory.name}"
    for path in (run_directory / name for name in RUN_ENTRIES):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    if other_names := sorted(path.name for path in run_directory.iterdir()):
        return f"Deleted the run in {run_directory}, and kept these other files: {', '.join(other_names)}"
    with suppress(OSError):  # it may be a mount point
        run_directory.rmdir()
    return f"Deleted {run_directory}"

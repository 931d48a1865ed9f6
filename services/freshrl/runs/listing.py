"""Lists the runs under a directory, or on the servers."""

from collections.abc import Callable
from pathlib import Path

from freshrl.contracts.errors import FreshError
from freshrl.runs.backends import BackendSettings
from freshrl.runs.location import RunLocation
from freshrl.storage.run_status import RunStatus


def list_runs(parent_directory: Path, on_warning: Callable[[str], object]) -> dict[Path, RunStatus]:
    """The status of each run by its directory. A run that cannot be read is reported to `on_warning`."""
    statuses = {}
    for run_directory in BackendSettings().list_run_directories(parent_directory.expanduser()):
        location = RunLocation.from_directory(run_directory)
        try:
            if location.find_manifest():
                statuses[run_directory] = location.get_status()
        except FreshError as error:
            on_warning(f"skipped {run_directory}: {error}")
    return statuses

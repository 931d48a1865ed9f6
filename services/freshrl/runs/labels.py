"""Exports a run's labels to a file, and imports them from one."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from freshrl.labeling.label_files.exporter import export_labels
from freshrl.labeling.label_files.importer import ImportResult, import_labels
from freshrl.runs.location import RunLocation, StrPath


def export_run_labels(
    run_directory: StrPath,
    path: Path,
    *,
    include_rejected: bool = False,
    include_platform_ids: bool = False,
    on_warning: Callable[[str], object] = lambda _: None,
) -> int:
    """The suffix of `path` selects the format. Returns the number of answers written."""
    manifest, store, database = RunLocation.from_directory(run_directory).open()
    with closing(database):
        return export_labels(
            manifest,
            store,
            database,
            path,
            include_rejected=include_rejected,
            include_platform_ids=include_platform_ids,
            warn=on_warning,
        )


def import_run_labels(
    run_directory: StrPath,
    path: Path,
    *,
    allow_other_env: bool = False,
    on_warning: Callable[[str], object] = lambda _: None,
) -> ImportResult:
    manifest, store, database = RunLocation.from_directory(run_directory).open()
    with closing(database):
        return import_labels(manifest, store, database, path, allow_other_env=allow_other_env, warn=on_warning)

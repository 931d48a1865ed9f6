"""Exports a run's stored steps as a Minari dataset."""

from pathlib import Path

from freshrl.contracts.errors import FreshError
from freshrl.runs.location import RunLocation, StrPath
from freshrl.runs.minari_export import read_chunks, write_dataset
from freshrl.storage.run_stats import RunStatsRepository


def export_run_dataset(run_directory: StrPath, dataset_id: str) -> tuple[Path, int, int]:
    """Returns the dataset's path, its number of episodes and its number of steps."""
    manifest, store, database = RunLocation.from_directory(run_directory).open()
    if not (chunk_keys := RunStatsRepository(database, manifest.run).list_chunk_keys()):
        raise FreshError(f"{run_directory} has no steps yet")
    return write_dataset(manifest, read_chunks(manifest, store, chunk_keys), dataset_id)

"""Records the URL of a run's labeling service on this machine, for the links that other commands print."""

from contextlib import suppress
from pathlib import Path

from freshrl.runs.layout import BASE_URL_FILE, LOCK_FILE


def save_base_url(run_directory: Path, base_url: str) -> None:
    """Does nothing for a run that has no local directory, or a read-only one."""
    if (run_directory / LOCK_FILE).exists():
        with suppress(OSError):
            (run_directory / BASE_URL_FILE).write_text(base_url)


def find_base_url(run_directory: Path) -> str | None:
    with suppress(OSError, UnicodeError):
        return (run_directory.expanduser() / BASE_URL_FILE).read_text().strip()
    return None

"""The names of the files in a run's directory, and the directory's default path."""

import re
from pathlib import Path

DATABASE_FILE = "state.sqlite"
BUS_FILE = "bus.sqlite"
LOCK_FILE = "run.lock"
VIDEO_FILE = "agent.mp4"
STORE_DIRECTORY = "store"
LOG_DIRECTORY = "logs"
TENSORBOARD_DIRECTORY = "tensorboard"
TOKENS_FILE = "tokens.json"
BASE_URL_FILE = "url.txt"
EVALUATION_FILE = "evaluation.json"
SQLITE_FILES = [f"{name}{suffix}" for name in (DATABASE_FILE, BUS_FILE) for suffix in ("", "-wal", "-shm", ".lock")]
RUN_ENTRIES = (
    STORE_DIRECTORY,
    LOG_DIRECTORY,
    TENSORBOARD_DIRECTORY,
    *SQLITE_FILES,
    VIDEO_FILE,
    TOKENS_FILE,
    BASE_URL_FILE,
    EVALUATION_FILE,
    LOCK_FILE,
)
"""Everything that freshrl writes into a run's directory."""
DEFAULT_PARENT_DIRECTORY = Path("runs")


def get_default_directory(name: str) -> Path:
    """`runs/NAME`, for the name or the .toml file of an environment or a study."""
    stem = Path(name).stem if name.lower().endswith(".toml") else name
    return DEFAULT_PARENT_DIRECTORY / re.sub(r"[^a-z0-9_-]+", "-", stem.lower())

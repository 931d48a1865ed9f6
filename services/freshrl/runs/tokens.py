"""The tokens that `freshrl run` and `freshrl label` reuse, so that resuming a run adds no links."""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from freshrl.labeling.labelers import OWNER
from freshrl.labeling.links import LinkRepository
from freshrl.runs.layout import TOKENS_FILE
from freshrl.storage.database import Database


class RunTokens(NamedTuple):
    label: str
    owner: str
    teacher: str | None


def ensure_run_tokens(run_directory: Path, database: Database, run: str, teacher: str | None) -> RunTokens:
    """Return the stored tokens, replacing each one that is revoked or lost. The caller holds the run's lock."""
    path, links = run_directory / TOKENS_FILE, LinkRepository(database, run)
    tokens, teacher_key = _read_tokens(path), f"teacher {teacher}"
    tokens["label"] = links.ensure_run_token(tokens.get("label", ""), OWNER, "person")
    tokens["owner"] = links.ensure_run_token(tokens.get("owner", ""), OWNER, "person", has_owner_access=True)
    if teacher:
        tokens[teacher_key] = links.ensure_run_token(tokens.get(teacher_key, ""), teacher, "teacher")
    _write_tokens(path, tokens)
    return RunTokens(tokens["label"], tokens["owner"], tokens[teacher_key] if teacher else None)


def _read_tokens(path: Path) -> dict[str, str]:
    try:
        return TypeAdapter(dict[str, str]).validate_json(path.read_bytes())
    except FileNotFoundError, ValidationError:
        return {}


def _write_tokens(path: Path, tokens: dict[str, str]) -> None:
    """Replace the file atomically. A temporary file has mode 0600 from its creation, whatever the umask."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=path.name, delete_on_close=False) as file:
        json.dump(tokens, file, indent=2)
        file.close()
        Path(file.name).replace(path)

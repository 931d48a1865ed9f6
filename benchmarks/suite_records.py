"""Reads and appends to results.json: a JSON array with one record on each line."""

import json
from pathlib import Path
from typing import Any

type Record = dict[str, Any]


def read_records(path: Path) -> list[Record]:
    return json.loads(path.read_text()) if path.exists() else []


def append_record(path: Path, record: Record) -> None:
    """Replaces the file atomically, so that an interruption cannot lose earlier records."""
    temporary_path = path.with_suffix(".tmp")
    temporary_path.write_text("[\n" + ",\n".join(map(json.dumps, [*read_records(path), record])) + "\n]\n")
    temporary_path.replace(path)


def group_records(records: list[Record], key: str) -> dict[Any, list[Record]]:
    """Preserves the order of `records`."""
    groups: dict[Any, list[Record]] = {}
    for record in records:
        groups.setdefault(record[key], []).append(record)
    return groups

"""Exports a run's labels to a label file, or to a bundle that also contains their clips."""

import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa
import structlog

from freshrl.contracts import object_keys
from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.manifest import RunManifest
from freshrl.labeling.label_files import formats
from freshrl.labeling.label_files.formats import BUNDLE_SUFFIX, BUNDLED_LABELS, BUNDLED_WARNINGS
from freshrl.labeling.label_files.redaction import Redactor, strip_arguments
from freshrl.labeling.label_files.schema import format_vector
from freshrl.labeling.labeler_rows import list_labelers
from freshrl.labeling.labeler_status import EXCLUDED_STATUSES, get_training_weight
from freshrl.labeling.tables import answers, clips, labelers
from freshrl.storage.database import Database
from freshrl.storage.object_store import ObjectStore

type WarningCallback = Callable[[str], object]

log = structlog.get_logger()


def log_warning(message: str) -> None:
    log.warning(message)


def export_labels(
    manifest: RunManifest,
    store: ObjectStore,
    database: Database,
    path: Path,
    *,
    include_rejected: bool = False,
    include_platform_ids: bool = False,
    warn: WarningCallback = log_warning,
) -> int:
    """Write `path` atomically, and return the number of answers. Calls `warn` for omitted answers and clips."""
    suffix = formats.get_suffix(path)
    all_records = _read_records(manifest, database, include_platform_ids=include_platform_ids)
    records = [record for record in all_records if include_rejected or record["standing"] not in EXCLUDED_STATUSES]
    path.parent.mkdir(parents=True, exist_ok=True)
    warnings = []
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as temporary_directory:
        output_path = table_path = Path(temporary_directory, "table")
        formats.write_records(records, ".csv" if suffix == BUNDLE_SUFFIX else suffix, table_path)
        if suffix == BUNDLE_SUFFIX:
            output_path = Path(temporary_directory, "bundle")
            warnings = _write_bundle(output_path, table_path, records, store)
        output_path.replace(path)
    if rejected_count := len(all_records) - len(records):
        warn(f"omitted {rejected_count:,} answers by banned or failed labelers; --include-rejected exports them")
    for warning in warnings:
        warn(warning)
    return len(records)


def _write_bundle(path: Path, table_path: Path, records: Sequence[formats.Record], store: ObjectStore) -> list[str]:
    """Return a warning per unreadable clip. The bundle contains them too, because a download has no other output."""
    warnings = []
    with zipfile.ZipFile(path, "w") as bundle:
        bundle.write(table_path, BUNDLED_LABELS, zipfile.ZIP_DEFLATED)
        for clip_id, answer_count in Counter(record["clip"] for record in records).items():
            key = object_keys.format_clip_key(clip_id)
            try:
                bundle.writestr(key, strip_arguments(store.get(key)))
            except InvalidDataError as error:
                warnings.append(
                    f"omitted clip {clip_id} ({error}). Its {answer_count:,} answers are in {BUNDLED_LABELS}, "
                    "but only a run that has the clip can import them"
                )
        if warnings:
            bundle.writestr(BUNDLED_WARNINGS, "\n".join([*warnings, ""]))
    return warnings


def _read_records(manifest: RunManifest, database: Database, *, include_platform_ids: bool) -> list[formats.Record]:
    query = (
        sa.select(*answers.c["clip", "step", "kind", "verdict", "better", "comment", "answered_at", "gold", "checking"])
        .add_columns(*answers.c["last_step", "better_vector"])
        .add_columns(*labelers.c["name", "role", "standing", "weight"], clips.c.actions)
        .select_from(answers.join(labelers).join(clips, answers.c.clip == clips.c.id))
        .where(answers.c.run == manifest.run, ~answers.c.withdrawn)
        .order_by(answers.c.id)
    )
    with database.read() as connection:
        rows = connection.execute(query).all()
        redactor = Redactor([] if include_platform_ids else list_labelers(connection, manifest.run))
    action_names = manifest.env.actions
    return [
        {
            "task": f"{row.clip}:{row.step}:{row.kind}",
            "worker": redactor.redact_name(row.name, row.role),
            "label": row.verdict,
            "better": None if row.better is None else action_names[row.better],
            "comment": redactor.redact_comment(row.comment),
            "answered_at": f"{datetime.fromtimestamp(row.answered_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
            "source": "simulated" if row.role == "teacher" else "person",
            "standing": row.standing,
            "purpose": "check" if row.checking else "gold" if row.gold else "training",
            "clip": row.clip,
            "step": row.step,
            "kind": row.kind,
            "action": None if manifest.env.bounds or row.kind == "comparison" else action_names[row.actions[row.step]],
            "weight": 0.0 if row.checking else float(get_training_weight(row.standing, row.weight)),
            "last_step": row.last_step,
            "better_vector": format_vector(row.better_vector) if row.better_vector else None,
        }
        for row in rows
    ]

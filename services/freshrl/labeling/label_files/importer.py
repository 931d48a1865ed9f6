"""Imports a label file into a run. All rows are validated first, and then written in one transaction."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args
from uuid import NAMESPACE_URL, uuid5

import sqlalchemy as sa

from freshrl.contracts import object_keys
from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.experience import Clip, to_action_indices
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.messages import QuestionKind
from freshrl.contracts.space_comparison import find_space_difference
from freshrl.labeling.accounting import recount_answers
from freshrl.labeling.answer_validation import has_comparison, validate_answer
from freshrl.labeling.answers import AnswerKey, build_initial_columns, get_pending_revision
from freshrl.labeling.clip_ids import derive_clip_id, get_clip_identity
from freshrl.labeling.erasure import read_erased_answer_times
from freshrl.labeling.errors import RequestError
from freshrl.labeling.label_files.coercion import is_coerced
from freshrl.labeling.label_files.exporter import WarningCallback, log_warning
from freshrl.labeling.label_files.history import (
    AnswerHistory,
    AnswerValue,
    AnswerVersion,
    StoredAnswer,
    is_same_time,
    merge_row,
)
from freshrl.labeling.label_files.reader import LabelFileReader, open_label_file
from freshrl.labeling.label_files.redaction import strip_arguments
from freshrl.labeling.label_files.schema import LabelRecord
from freshrl.labeling.label_files.workers import LabelerKey, WorkerResolver
from freshrl.labeling.labeler_rows import lock_labeler
from freshrl.labeling.labelers import OWNER, LabelerRepository
from freshrl.labeling.quality.weight_limits import update_weight_limits
from freshrl.labeling.republishing import lock_outbox
from freshrl.labeling.signup_links import validate_gold_retained
from freshrl.labeling.tables import answers, clips
from freshrl.storage.database import Database
from freshrl.storage.object_store import ObjectStore

MAX_LISTED_LINES = 20


class ImportResult(NamedTuple):
    added: int
    changed: int
    unchanged: int

    def __str__(self) -> str:
        return f"Answers: {self.added:,} added, {self.changed:,} changed, {self.unchanged:,} left as they were"


class ResolvedClip(NamedTuple):
    id: str
    """The clip's id in this run, which may differ from its id in the file."""
    actions: list[int]
    is_comparison: bool
    is_new: bool = False
    action_names: Sequence[str] = ()
    """For a new clip: the names in its own environment."""


class ResolvedRow(NamedTuple):
    source_line: str
    record: LabelRecord
    labeler: LabelerKey
    value: AnswerValue


def import_labels(
    manifest: RunManifest,
    store: ObjectStore,
    database: Database,
    path: Path,
    *,
    allow_other_env: bool = False,
    warn: WarningCallback = log_warning,
) -> ImportResult:
    """Calls `warn` for rows that are not applied, and for answers that are added as the owner's.

    `allow_other_env` accepts the clips of another environment that has the same spaces.
    """
    with open_label_file(path) as file:
        resolved_clips, warnings = _resolve_clips(manifest, database, file, allow_other_env)
        if warnings and not resolved_clips:
            raise RequestError("; ".join(warnings))
        rows = _resolve_rows(manifest, database, file, resolved_clips)
        for file_clip_id, clip in resolved_clips.items():
            if clip.is_new:
                store.put(object_keys.format_clip_key(clip.id), strip_arguments(file.read_clip(file_clip_id)))
    with database.write() as connection:
        labeler_ids = _create_and_lock_labelers(connection, LabelerRepository(database, manifest.run), rows)
        lock_outbox(connection, manifest.run)
        if clip_rows := _build_new_clip_rows(manifest.run, rows, resolved_clips):
            connection.execute(database.insert(clips).on_conflict_do_nothing(), clip_rows)
        rows_by_key = {}
        for row in rows:
            file_clip_id, step, kind = row.record.question
            rows_by_key[AnswerKey(resolved_clips[file_clip_id].id, labeler_ids[row.labeler], step, kind)] = row
        result = _merge_answers(connection, manifest, file, rows_by_key, warnings.append)
        for labeler_id in labeler_ids.values():
            recount_answers(connection, labeler_id)
    with database.write() as connection:
        update_weight_limits(connection, manifest.run)
    for warning in warnings:
        warn(warning)
    return result


def _resolve_clips(
    manifest: RunManifest, database: Database, file: LabelFileReader, allow_other_env: bool
) -> tuple[dict[str, ResolvedClip], list[str]]:
    """The usable clips by their id in the file, and a warning per unusable clip.

    A clip keeps its id only in SQLite. In a shared database, another run may have that id, or be importing it.
    """
    source_lines = defaultdict(list)
    for source_line, record in file.rows:
        source_lines[record.question[0]].append(source_line)
    resolved_clips, warnings = {}, []
    with database.read() as connection:
        query = sa.select(*clips.c["id", "actions", "questions"]).filter_by(run=manifest.run)
        stored_clips = {
            row.id: ResolvedClip(row.id, row.actions, has_comparison(row.questions))
            for row in connection.execute(query)
        }
        stored_clips |= {get_clip_identity(clip_id): clip for clip_id, clip in stored_clips.items()}
        for clip_id, lines in source_lines.items():
            release_0_5_id = uuid5(NAMESPACE_URL, f"{manifest.run}/{clip_id}").hex
            keys = clip_id, get_clip_identity(clip_id), release_0_5_id
            if stored_clip := next(filter(None, map(stored_clips.get, keys)), None):
                resolved_clips[clip_id] = stored_clip
                continue
            try:
                clip = _resolve_bundled_clip(manifest, file, lines[0], clip_id, allow_other_env)
            except InvalidDataError as error:
                warnings.append(f"skipped {len(lines):,} answers on clip {clip_id} ({', '.join(lines)}): {error}")
            else:
                new_id = clip_id if connection.dialect.name == "sqlite" else derive_clip_id(clip_id, manifest.run)
                resolved_clips[clip_id] = clip._replace(id=new_id)
    return resolved_clips, warnings


def _resolve_rows(
    manifest: RunManifest, database: Database, file: LabelFileReader, resolved_clips: Mapping[str, ResolvedClip]
) -> list[ResolvedRow]:
    """The validated rows whose clips are in `resolved_clips`, without duplicates."""
    rows = [(source_line, record) for source_line, record in file.rows if record.question[0] in resolved_clips]
    clip_ids = {file_clip_id: clip.id for file_clip_id, clip in resolved_clips.items()}
    with database.read() as connection:
        resolver = WorkerResolver(connection, manifest.run, file, clip_ids)
    unique_rows: dict[object, ResolvedRow] = {}
    for (source_line, record), labeler in zip(rows, resolver.resolve_labelers(rows), strict=True):
        try:
            value = _resolve_value(manifest, record, resolved_clips[record.question[0]])
        except RequestError as error:
            raise RequestError(f"{source_line}: {error}") from error
        first_row = unique_rows.setdefault((record.question, labeler), ResolvedRow(source_line, record, labeler, value))
        if (first_row.value, first_row.record.answered_at, first_row.record.purpose) != (
            value,
            record.answered_at,
            record.purpose,
        ):
            raise RequestError(
                f"{source_line} gives another answer than {first_row.source_line}, by the same worker to the same task"
            )
    return list(unique_rows.values())


def _resolve_bundled_clip(
    manifest: RunManifest, file: LabelFileReader, source_line: str, clip_id: str, allow_other_env: bool
) -> ResolvedClip:
    if not file.is_bundle:
        raise RequestError(
            f"{source_line}: this run has no clip {clip_id}. Another run's labels need its .zip, which holds the clips"
        )
    clip = Clip.from_bytes(file.read_clip(clip_id))
    source_env, env = clip.header.env, manifest.env
    if source_env.env_id != env.env_id and not allow_other_env:
        raise RequestError(
            f"{source_line}: the clip is of {source_env.name}, and this run is of {env.name}. "
            "--other-env imports labels from an environment with the same spaces"
        )
    actions: list[int] = to_action_indices(clip.actions).tolist()
    shapes = {name: array.shape for name, array in clip.observations.items()}
    expected_shapes = {name: (len(actions), *shape) for name, shape in env.observation_shapes.items()}
    has_valid_actions = {*actions, *clip.header.earlier_actions} <= set(range(len(env.actions)))
    difference = find_space_difference(source_env, env)
    if difference or shapes != expected_shapes or not has_valid_actions:
        reason = f": it has {difference}" if difference else ""
        raise RequestError(f"{source_line}: the clip's observations or actions do not match {env.name}{reason}")
    return ResolvedClip(clip_id, actions, bool(clip.header.segments), is_new=True, action_names=source_env.actions)


def _resolve_value(manifest: RunManifest, record: LabelRecord, clip: ResolvedClip) -> AnswerValue:
    """Validate `record` against its clip, and convert the action name in `better` to an index."""
    _, step, kind = record.question
    better_action, action_names = None, manifest.env.actions
    if record.better is not None:
        # The file may predate a renaming of the actions, or come from an environment with other names.
        names = [pair for version in (*manifest.list_action_names(), clip.action_names) for pair in enumerate(version)]
        indices = [index for index, name in names if name.lower() == record.better.lower()][:1]
        indices = indices or list({index for index, name in names if is_coerced(record.better, name)})
        if record.label != "bad" or len(indices) != 1:
            raise RequestError(
                f"better must be one of {', '.join(action_names)} and requires the label bad, "
                f"but better is {record.better!r:.80} and label is {record.label!r}"
            )
        [better_action] = indices
    value = AnswerValue(record.label, better_action, record.comment, record.better_vector, record.last_step)
    validate_answer(manifest.env, clip.actions, step, kind, value, is_comparison=clip.is_comparison)
    return value


def _create_and_lock_labelers(
    connection: sa.Connection, repository: LabelerRepository, rows: Sequence[ResolvedRow]
) -> dict[LabelerKey, int]:
    """Return each labeler's id. A new labeler gets the status in its last row; an existing one keeps its status."""
    labeler_ids = {
        labeler: repository.get_or_create_labeler(connection, *labeler, imported_status=status)
        for labeler, status in {row.labeler: row.record.standing for row in rows}.items()
    }
    for labeler_id in sorted(labeler_ids.values()):
        if (labeler_row := lock_labeler(connection, labeler_id)).erased_at:
            raise RequestError(f"worker {labeler_row.name!r} has been erased: remove that worker's rows from the file")
    return labeler_ids


def _build_new_clip_rows(
    run: str, rows: Sequence[ResolvedRow], resolved_clips: Mapping[str, ResolvedClip]
) -> list[dict[str, Any]]:
    questions = defaultdict(set)
    for file_clip_id, step, kind in (row.record.question for row in rows):
        if kind in get_args(QuestionKind):
            questions[file_clip_id].add((step, kind))
    return [
        {
            "id": clip.id,
            "run": run,
            "actions": clip.actions,
            "questions": [{"step": step, "kind": kind} for step, kind in sorted(questions[file_clip_id])],
            "question_count": len(questions[file_clip_id]),
            "has_sidecar": False,
            "finished": True,
        }
        for file_clip_id, clip in resolved_clips.items()
        if clip.is_new
    ]


def _merge_answers(
    connection: sa.Connection,
    manifest: RunManifest,
    file: LabelFileReader,
    rows: Mapping[AnswerKey, ResolvedRow],
    warn: WarningCallback,
) -> ImportResult:
    query = sa.select(
        *answers.c[*AnswerKey._fields, *AnswerValue._fields],
        *answers.c["id", "withdrawn", "answered_at", "checking", "history", "gold"],
    )
    stored_rows = {row[: len(AnswerKey._fields)]: row for row in connection.execute(query.filter_by(run=manifest.run))}
    inserts, value_updates, history_updates, outdated_lines = [], [], [], []
    now, owner_answer_count = time.time(), 0
    erased_times = read_erased_answer_times(connection, manifest.run)
    for key, (source_line, record, labeler, value) in rows.items():
        if record.answered_at:
            version = AnswerVersion(value, record.answered_at.timestamp())
        else:
            version = AnswerVersion(value, None, file.digest)
        if (stored := stored_rows.get(key)) is None:
            if version.answered_at and any(
                is_same_time(version.answered_at, erased_time, file.time_resolution)
                for erased_time in erased_times.get((key.clip, key.step, key.kind), [])
            ):
                raise RequestError(
                    f"{source_line}: worker {record.worker!r} has been erased, because the task and answered_at are "
                    "those of an erased labeler's answer: remove that worker's rows from the file"
                )
            is_owner = labeler.name == OWNER
            is_gold = record.purpose == "gold" and is_owner and key.kind in get_args(QuestionKind)
            columns = build_initial_columns(manifest, key, is_gold_task=record.purpose == "check")
            answer = StoredAnswer(value, False, version.answered_at or now, AnswerHistory(versions=[version]))
            inserts.append(columns | answer.to_columns() | {"gold": is_gold})
            owner_answer_count += is_owner
            continue
        stored_answer = StoredAnswer.from_row(stored)
        merged_answer = merge_row(stored_answer, version, file.time_resolution, now)
        if (merged_answer.value, merged_answer.is_withdrawn) != (stored_answer.value, stored_answer.is_withdrawn):
            revision = get_pending_revision(is_gold_task=stored.checking)
            value_updates.append(merged_answer.to_columns() | {"revision": revision, "answer_id": stored.id})
        elif merged_answer.history != stored_answer.history:
            history_updates.append({"history": merged_answer.history.model_dump(mode="json"), "answer_id": stored.id})
        elif stored_answer.differs_from(version):
            outdated_lines.append(source_line)
    if inserts:
        connection.execute(answers.insert(), inserts)
    for updates in filter(None, (value_updates, history_updates)):
        connection.execute(answers.update().filter_by(id=sa.bindparam("answer_id")), updates)
    if value_updates and any(stored.gold for stored in stored_rows.values()):
        validate_gold_retained(connection, manifest.run)
    if owner_answer_count:
        warn(f"added {owner_answer_count:,} answers as the owner's, because their worker and standing are {OWNER!r}")
    if outdated_lines:
        listed_lines = ", ".join(outdated_lines[:MAX_LISTED_LINES]) + ", ..." * (len(outdated_lines) > MAX_LISTED_LINES)
        warn(
            f"skipped {len(outdated_lines):,} rows that are older than the run's answers ({listed_lines}). "
            "To apply one, make the change in a new export"
        )
    return ImportResult(len(inserts), len(value_updates), len(rows) - len(inserts) - len(value_updates))

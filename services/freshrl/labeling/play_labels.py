"""Stores the labels of live play: takeovers and demonstrations."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

import sqlalchemy as sa

from freshrl.contracts.labeler_api import Answer, LabelerProgress
from freshrl.contracts.labels import VERDICTS_BY_KIND
from freshrl.contracts.manifest import RunManifest
from freshrl.labeling.accounting import record_work, validate_not_done
from freshrl.labeling.answer_validation import validate_answer
from freshrl.labeling.answers import AnswerKey, build_initial_columns
from freshrl.labeling.errors import ForbiddenError
from freshrl.labeling.labeler_rows import lock_labeler
from freshrl.labeling.labeler_status import SUSPENDED_STATUSES, validate_not_banned
from freshrl.labeling.tables import answers, clips
from freshrl.storage.database import Database


class PlayLabel(NamedTuple):
    kind: Literal["takeover", "demonstration"]
    step: int
    last_step: int | None = None
    """Inclusive."""


def register_played_clip(
    database: Database,
    manifest: RunManifest,
    labeler_id: int,
    clip_id: str,
    actions: Sequence[int],
    labels: Sequence[PlayLabel],
    person_seconds: float,
    *,
    is_imported: bool = False,
) -> LabelerProgress:
    """Add a clip, its labels and the labeler's time in one transaction. A repeated `clip_id` changes nothing.

    Store the clip's object first. `actions` are those of `to_action_indices`. To record time in which the labeler only
    watched, pass a unique `clip_id` and no `actions` or `labels`: no object is then needed.

    A clip with labels counts as one answer against the quota and the budget. Gold questions cannot verify play, so
    that of a crowd participant never counts: it would earn a completion code unchecked. Nor does an imported clip.

    Raises `ForbiddenError` for a paused, failed or banned labeler, and `QuotaExceededError` for one who is done.
    """
    rows = [_build_answer_row(manifest, labeler_id, clip_id, actions, label) for label in labels]
    clip_row = {"id": clip_id, "run": manifest.run, "actions": list(actions), "questions": [], "question_count": 0}
    with database.write() as connection:
        labeler = lock_labeler(connection, labeler_id)
        validate_not_banned(labeler.status)
        if connection.scalar(sa.select(clips.c.id).filter_by(id=clip_id)):
            return labeler.progress
        if labeler.status in SUSPENDED_STATUSES:
            raise ForbiddenError("your labeling is paused")
        if not is_imported:
            validate_not_done(labeler)
        connection.execute(clips.insert(), clip_row | {"has_sidecar": False, "finished": True})
        if rows:
            connection.execute(answers.insert(), rows)
        is_counted = bool(rows) and labeler.signup_link_hash is None and not is_imported
        return record_work(
            connection,
            labeler,
            added_verdicts=[VERDICTS_BY_KIND[label.kind][0] for label in labels],
            quota_change=int(is_counted),
            person_seconds=person_seconds,
        )


def _build_answer_row(
    manifest: RunManifest, labeler_id: int, clip_id: str, actions: Sequence[int], label: PlayLabel
) -> dict[str, object]:
    answer = Answer(verdict=VERDICTS_BY_KIND[label.kind][0], last_step=label.last_step)
    validate_answer(manifest.env, actions, label.step, label.kind, answer, is_comparison=False)
    key = AnswerKey(clip_id, labeler_id, label.step, label.kind)
    columns = build_initial_columns(manifest, key, is_gold_task=False)
    return columns | answer.model_dump() | {"withdrawn": False, "answered_at": time.time()}

"""Redundant assignment: decides whether a finished clip is leased to another labeler."""

import zlib

import sqlalchemy as sa

from freshrl.contracts.settings import CrowdSettings
from freshrl.labeling.labeler_rows import LabelerRow
from freshrl.labeling.tables import answers, labelers, viewings
from freshrl.storage.direct_execution import fetch_first

ACTIVITY_TIMEOUT_SECONDS = 120
"""A labeler is available for this long after an answer."""

_SELECT_DISAGREEMENT = (
    sa.select(answers.c.step)
    .where(answers.c.clip == sa.bindparam("clip_id"), ~answers.c.withdrawn, answers.c.verdict != "unsure")
    .group_by(answers.c.step, answers.c.kind)
    .having(sa.func.min(answers.c.verdict) != sa.func.max(answers.c.verdict))
    .limit(1)
)
_SELECT_HAS_AVAILABLE_LABELER = sa.select(
    sa.exists().where(
        labelers.c.run == sa.bindparam("run"),
        labelers.c.standing.in_(["active", "qualifying"]),
        labelers.c.seen_at > sa.bindparam("active_since"),
        ~sa.exists().where(
            viewings.c.clip == sa.bindparam("clip_id"), viewings.c.labeler == labelers.c.id, viewings.c.finished
        ),
    )
)


def needs_another_labeler(
    connection: sa.Connection,
    labeler: LabelerRow,
    clip_id: str,
    finished_count: int,
    settings: CrowdSettings,
    now: float,
) -> bool:
    """Call when `labeler` has finished the clip. `finished_count` is the number of labelers who now have.

    False after the owner, and if no other labeler is available, so a single labeler never gets a question twice.
    """
    if labeler.status == "owner":
        return False
    is_requested = finished_count + zlib.crc32(clip_id.encode()) / 2**32 < settings.overlap
    if not is_requested and 1 < finished_count < settings.max_overlap:
        is_requested = fetch_first(connection, _SELECT_DISAGREEMENT, {"clip_id": clip_id}) is not None
    parameters = {"run": labeler.run, "active_since": now - ACTIVITY_TIMEOUT_SECONDS, "clip_id": clip_id}
    return is_requested and bool(fetch_first(connection, _SELECT_HAS_AVAILABLE_LABELER, parameters)[0])

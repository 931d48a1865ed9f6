"""Keeps a labeler's counts and person-seconds, and the run's budget."""

import time
from collections.abc import Sequence

import sqlalchemy as sa

from freshrl.contracts.labeler_api import LabelerProgress
from freshrl.labeling.errors import QuotaExceededError
from freshrl.labeling.labeler_rows import LabelerRow
from freshrl.labeling.labeler_transactions import save_work
from freshrl.labeling.tables import answers, labelers


def validate_not_done(labeler: LabelerRow) -> None:
    if labeler.is_done:
        raise QuotaExceededError("no more answers are needed: the quota or the budget is exhausted")


def record_work(
    connection: sa.Connection,
    labeler: LabelerRow,
    *,
    added_verdicts: Sequence[str],
    removed_verdicts: Sequence[str] = (),
    quota_change: int,
    person_seconds: float,
    comment: str | None = None,
) -> LabelerProgress:
    """`labeler` must be locked, and `quota_change` is -1, 0 or 1. Call it last: all labelers contend for the budget."""
    unsure_change = added_verdicts.count("unsure") - removed_verdicts.count("unsure")
    updated_labeler = labeler._replace(
        answered_count=labeler.answered_count + quota_change,
        label_count=labeler.label_count + len(added_verdicts) - len(removed_verdicts) - unsure_change,
        unsure_count=labeler.unsure_count + unsure_change,
        last_answered_at=time.time(),
        labeling_seconds=labeler.labeling_seconds + person_seconds,
        comment=comment or labeler.comment,
    )
    has_budget = labeler.status != "owner" and labeler.remaining_budget is not None
    save_work(connection, updated_labeler, budget_change=quota_change if has_budget else 0)
    return updated_labeler.progress


def recount_answers(connection: sa.Connection, labeler_id: int) -> None:
    """Call after an import or an edit. Those are not the labeler's work, so the quota and the budget are unchanged."""
    select_count = sa.select(sa.func.count()).where(answers.c.labeler == labeler_id, ~answers.c.withdrawn)
    label_count = select_count.where(answers.c.verdict != "unsure").scalar_subquery()
    unsure_count = select_count.where(answers.c.verdict == "unsure").scalar_subquery()
    connection.execute(labelers.update().filter_by(id=labeler_id).values(labels=label_count, unsure=unsure_count))

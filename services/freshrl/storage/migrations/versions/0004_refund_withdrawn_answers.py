"""Exclude withdrawn answers from `labelers.answered` and `budgets.spent`, without reopening completed work."""

from collections import Counter

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

WITHDRAWN_ANSWERS = sa.text(
    "SELECT labeler, step, kind, questions FROM answers JOIN clips ON clips.id = answers.clip WHERE withdrawn"
).columns(questions=sa.JSON)
REFUND_QUOTA = sa.text(
    "UPDATE labelers SET answered = CASE WHEN answered > :refund THEN answered - :refund ELSE 0 END WHERE id = :labeler"
)
# Schema 0002 did not record who was shown a completion code. An exhausted budget showed it to those still at work,
# who consented or answered within 300 seconds, the default idle timeout, of the answer that exhausted it.
COMPLETED_PARTICIPANTS = sa.text(
    """
    WITH exhaustions AS (
        SELECT budgets.run, max(seen_at) - 300 AS cutoff FROM budgets JOIN labelers ON labelers.run = budgets.run
        WHERE spent >= total AND standing != 'owner' GROUP BY budgets.run
    )
    SELECT id FROM labelers LEFT JOIN exhaustions ON exhaustions.run = labelers.run
    WHERE entrance IS NOT NULL AND (
        (answered >= quota AND standing != 'failed')
        OR (standing IN ('qualifying', 'active') AND (seen_at >= cutoff OR consented_at >= cutoff))
    )
    """
)
END_QUOTA = sa.text("UPDATE labelers SET quota = answered WHERE id = :labeler")


def upgrade() -> None:
    connection = op.get_bind()
    completed_ids = connection.scalars(COMPLETED_PARTICIPANTS).all()
    rows = connection.execute(WITHDRAWN_ANSWERS)
    refunds = Counter(row.labeler for row in rows if {"step": row.step, "kind": row.kind} in row.questions)
    for labeler_id, refund in refunds.items():
        connection.execute(REFUND_QUOTA, {"labeler": labeler_id, "refund": refund})
    for labeler_id in completed_ids:
        connection.execute(END_QUOTA, {"labeler": labeler_id})
    op.execute(
        "UPDATE budgets SET spent = "
        "(SELECT coalesce(sum(answered), 0) FROM labelers WHERE labelers.run = budgets.run AND standing != 'owner')"
    )

"""Add crowd submissions, closable sign-up links, erased labelers, interrupted gold tasks and the details of clips."""

import sqlalchemy as sa
from alembic import op

from freshrl.storage.database import Serial

revision = "0006"
down_revision = "0005"

PARTICIPANTS = sa.text(
    "SELECT id, entrance, visit, consented_at, answered, quota, standing, terms "
    "FROM labelers JOIN entrances ON token_sha256 = entrance ORDER BY id"
).columns(visit=sa.JSON, terms=sa.JSON)


def upgrade() -> None:
    op.add_column("labelers", sa.Column("erased_at", sa.Double))
    op.add_column("entrances", sa.Column("token_salt", sa.Text))
    op.add_column("entrances", sa.Column("is_closed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("viewings", sa.Column("interrupted", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("clips", sa.Column("details", sa.JSON))
    submissions = op.create_table(
        "submissions",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("labeler", Serial, sa.ForeignKey("labelers.id"), nullable=False),
        sa.Column("link_hash", sa.Text, sa.ForeignKey("entrances.token_sha256"), nullable=False),
        sa.Column("parameters", sa.JSON, nullable=False),
        sa.Column("consented_at", sa.Double, nullable=False),
        sa.Column("initial_answer_count", sa.Integer, nullable=False),
        sa.Column("outcome", sa.Text),
        sa.Column("code", sa.Text),
        sa.Column("final_answer_count", sa.Integer),
        sa.Column("final_seconds", sa.Double),
    )
    op.create_index("submissions_by_labeler", "submissions", ["labeler"])
    for row in op.get_bind().execute(PARTICIPANTS).all():
        has_completed = row.answered >= row.quota and row.standing != "failed"  # a later pause or ban keeps the code
        columns = {
            "labeler": row.id,
            "link_hash": row.entrance,
            "parameters": row.visit,
            "consented_at": row.consented_at,
            "initial_answer_count": max(0, row.quota - row.terms["quota"]),
            "outcome": "completed" if has_completed else None,
            "code": row.terms["completion_code"] if has_completed else None,
        }
        op.get_bind().execute(submissions.insert(), columns)

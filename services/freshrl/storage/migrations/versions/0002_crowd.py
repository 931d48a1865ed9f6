"""Add crowd labeling: labeler status, gold questions, overlap, quotas, budgets and sign-up links."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _build_non_null_column(name: str, column_type: Any, default: Any = "0") -> sa.Column[Any]:
    return sa.Column(
        name, column_type, nullable=False, server_default=sa.false() if column_type is sa.Boolean else default
    )


def upgrade() -> None:
    new_columns: dict[str, list[sa.Column[Any]]] = {
        "labelers": [
            *(
                _build_non_null_column(name, sa.Integer)
                for name in ("answered", "clips_before_check", "gold_asked", "gold_right")
            ),
            *(_build_non_null_column(name, sa.Double) for name in ("forgiven_at", "seen_at", "seconds")),
            *(sa.Column(name, sa.Double) for name in ("reliability", "agreement", "consented_at")),
            *(sa.Column(name, sa.Text) for name in ("comment", "entrance")),
            _build_non_null_column("standing", sa.Text, "qualifying"),
            _build_non_null_column("weight", sa.Double, "1"),
            sa.Column("quota", sa.Integer),
            sa.Column("visit", sa.JSON),
        ],
        "credentials": [_build_non_null_column("manages", sa.Boolean)],
        "clips": [_build_non_null_column("opinions", sa.Integer)],
        "viewings": [
            _build_non_null_column("finished", sa.Boolean),
            _build_non_null_column("checking", sa.Boolean),
            _build_non_null_column("begun_at", sa.Double),
        ],
        "answers": [
            sa.Column("better", sa.Integer),
            sa.Column("comment", sa.Text),
            _build_non_null_column("gold", sa.Boolean),
            _build_non_null_column("checking", sa.Boolean),
        ],
        "outboxes": [_build_non_null_column("weighed_at", sa.Double)],
    }
    for table, columns in new_columns.items():
        for column in columns:
            op.add_column(table, column)
    op.create_index("viewings_by_labeler", "viewings", ["labeler", "finished"])
    op.create_index("answers_by_labeler", "answers", ["labeler"])
    op.create_index("answers_by_gold", "answers", ["run", "gold"])
    op.create_table(
        "entrances",
        sa.Column("token_sha256", sa.Text, primary_key=True),
        sa.Column("run", sa.Text, nullable=False),
        sa.Column("terms", sa.JSON, nullable=False),
    )
    op.create_table(
        "budgets",
        sa.Column("run", sa.Text, primary_key=True),
        sa.Column("total", sa.Integer, nullable=False),
        sa.Column("spent", sa.Integer, nullable=False),
    )
    op.execute("UPDATE labelers SET standing = 'owner' WHERE name = 'owner' AND role = 'person'")
    op.execute("UPDATE labelers SET answered = (SELECT count(*) FROM answers WHERE labeler = labelers.id)")
    op.execute("UPDATE viewings SET finished = (SELECT finished FROM clips WHERE id = viewings.clip)")
    op.execute("UPDATE clips SET opinions = 1 WHERE finished")

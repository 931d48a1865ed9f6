"""Create the initial schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "chunks",
        sa.Column("id", Serial, nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("run", "key"),
    )
    op.create_table(
        "episodes",
        sa.Column("id", Serial, nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("run_steps", sa.BigInteger(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("steps", sa.Integer(), nullable=False),
        sa.Column("guided", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("episodes_by_run", "episodes", ["run", "id"], unique=False)
    op.create_table(
        "runs",
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("steps", sa.BigInteger(), nullable=False),
        sa.Column("episodes", sa.BigInteger(), nullable=False),
        sa.Column("updates", sa.BigInteger(), nullable=False),
        sa.Column("policy_version", sa.Integer(), nullable=False),
        sa.Column("fnn_version", sa.Integer(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("run"),
    )
    op.create_table(
        "leases",
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("expires", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("run", "role"),
    )
    op.create_table(
        "labelers",
        sa.Column("id", Serial, nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("labels", sa.Integer(), nullable=False),
        sa.Column("unsure", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("run", "name", "role"),
    )
    op.create_table(
        "outboxes",
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("unsent", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("run"),
    )
    op.create_table(
        "clips",
        sa.Column("number", Serial, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("actions", sa.JSON(), nullable=False),
        sa.Column("questions", sa.JSON(), nullable=False),
        sa.Column("question_count", sa.Integer(), nullable=False),
        sa.Column("has_sidecar", sa.Boolean(), nullable=False),
        sa.Column("finished", sa.Boolean(), nullable=False),
        sa.Column("holder", Serial, nullable=True),
        sa.Column("leased_until", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["holder"],
            ["labelers.id"],
        ),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("id"),
    )
    op.create_index("clips_by_state", "clips", ["run", "finished", "number"], unique=False)
    op.create_table(
        "credentials",
        sa.Column("token_sha256", sa.Text(), nullable=False),
        sa.Column("labeler", Serial, nullable=False),
        sa.ForeignKeyConstraint(
            ["labeler"],
            ["labelers.id"],
        ),
        sa.PrimaryKeyConstraint("token_sha256"),
    )
    op.create_table(
        "answers",
        sa.Column("id", Serial, nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("clip", sa.Text(), nullable=False),
        sa.Column("labeler", Serial, nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("mask", sa.JSON(), nullable=False),
        sa.Column("withdrawn", sa.Boolean(), nullable=False),
        sa.Column("answered_at", sa.Double(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["clip"],
            ["clips.id"],
        ),
        sa.ForeignKeyConstraint(
            ["labeler"],
            ["labelers.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("clip", "labeler", "step", "kind"),
    )
    op.create_index("answers_by_revision", "answers", ["run", "revision"], unique=False)
    op.create_table(
        "viewings",
        sa.Column("clip", sa.Text(), nullable=False),
        sa.Column("labeler", Serial, nullable=False),
        sa.ForeignKeyConstraint(
            ["clip"],
            ["clips.id"],
        ),
        sa.ForeignKeyConstraint(
            ["labeler"],
            ["labelers.id"],
        ),
        sa.PrimaryKeyConstraint("clip", "labeler"),
    )

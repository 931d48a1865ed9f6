"""Add revocable links, pseudonyms and answer history."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in "credentials", "entrances":
        op.add_column(table, sa.Column("created_at", sa.Double))
        op.add_column(table, sa.Column("revoked_at", sa.Double))
    op.add_column("credentials", sa.Column("is_run_link", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("answers", sa.Column("history", sa.JSON))
    op.add_column("labelers", sa.Column("pseudonym", sa.Text))
    labelers = sa.table("labelers", sa.column("id"), sa.column("pseudonym"))
    for labeler_id in op.get_bind().scalars(sa.select(labelers.c.id)).all():
        op.execute(labelers.update().filter_by(id=labeler_id).values(pseudonym=f"participant-{secrets.token_hex(8)}"))

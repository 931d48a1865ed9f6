"""Add ranges of steps, corrected continuous actions and the owner's edits to `answers`."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("answers", sa.Column("better_vector", sa.JSON))
    op.add_column("answers", sa.Column("last_step", sa.Integer))
    op.add_column("answers", sa.Column("original_verdict", sa.Text))
    # A teacher's `seconds` was wall time, and is now person time. The playback of its earlier answers is not known.
    op.execute("UPDATE labelers SET seconds = answered WHERE role = 'teacher'")

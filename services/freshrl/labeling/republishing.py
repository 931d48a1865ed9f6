"""Marks published answers as changed, so that the outbox includes them in another revision."""

import sqlalchemy as sa

from freshrl.labeling.labeler_rows import LabelerRow
from freshrl.labeling.tables import answers, outboxes
from freshrl.storage.direct_execution import fetch_first

_IS_OWN_LABEL = sa.and_(answers.c.labeler == sa.bindparam("labeler_id"), ~answers.c.checking)
_SELECT_ANY_LABEL = sa.select(answers.c.id).where(_IS_OWN_LABEL).limit(sa.literal_column("1"))


def lock_outbox(connection: sa.Connection, run: str) -> None:
    """Call before updating several answers, which could otherwise deadlock with the creation of a revision.

    Every transaction takes locks in this order: labelers, the outbox, answers.
    """
    connection.execute(outboxes.select().filter_by(run=run).with_for_update())


def republish_labels(connection: sa.Connection, labeler: LabelerRow) -> None:
    """Call after changing the training weight of `labeler`, whose row must be locked."""
    # A labeler who has just qualified has no labels, and the lock would stall the other transactions of a crowd.
    if fetch_first(connection, _SELECT_ANY_LABEL, {"labeler_id": labeler.id}):
        lock_outbox(connection, labeler.run)
        connection.execute(answers.update().where(_IS_OWN_LABEL).values(revision=None), {"labeler_id": labeler.id})

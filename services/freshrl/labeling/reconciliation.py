"""Detects stored revisions that disagree with the database, and has the outbox supersede them."""

import sqlalchemy as sa
import structlog

from freshrl.contracts import object_keys
from freshrl.contracts.artifacts import FeedbackBufferHeader, FnnHeader
from freshrl.labeling.labeler_rows import lock_labeler
from freshrl.labeling.republishing import republish_labels
from freshrl.labeling.revisions import load_revision, serialize_revision
from freshrl.labeling.tables import answers, labelers, outboxes
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.database import Database
from freshrl.storage.object_store import ObjectStore

log = structlog.get_logger()


def reconcile_with_store(database: Database, store: ObjectStore, run: str) -> None:
    """If the store is newer than the database, as after a restore, commit a snapshot that supersedes its revisions.

    The store is read first. A revision is committed before it is stored, so no other replica can make it newer.
    """
    stored_revision = _find_highest_stored_revision(store)
    with database.write() as connection:
        query = sa.select(outboxes.c.revision).filter_by(run=run).with_for_update()
        if (database_revision := connection.scalars(query).one()) >= stored_revision:
            return
        number = stored_revision + 1
        update = answers.update().filter_by(run=run, checking=False).values(revision=number)
        rows = connection.execute(update.returning(answers)).mappings().all()
        body = serialize_revision(connection, number, rows, is_snapshot=True)
        connection.execute(outboxes.update().filter_by(run=run).values(revision=number, unsent=body))
    log.warning(
        "the store is newer than the database; publishing a snapshot of the label set",
        stored_revision=stored_revision,
        database_revision=database_revision,
    )


def republish_unflagged_failures(database: Database, store: ObjectStore, run: str) -> None:
    """Up to version 0.5.0, a failed labeler's labels were published without `banned`, and stayed in the FNN."""
    query = (
        sa.select(answers.c.labeler, *answers.c["id", "revision"])
        .join(labelers)
        .where(labelers.c.run == run, labelers.c.standing == "failed", answers.c.revision > 0)
        .order_by(answers.c.revision)
    )
    with database.read() as connection:
        latest_answers = {answer.labeler: answer for answer in connection.execute(query)}
    for labeler_id, answer in latest_answers.items():
        revision = load_revision(store, answer.revision)
        if not revision or not any(label.id == answer.id and label.banned for label in revision.labels):
            with database.write() as connection:
                republish_labels(connection, lock_labeler(connection, labeler_id))


def _find_highest_stored_revision(store: ObjectStore) -> int:
    """A copy of a live store is not atomic, so its FNN and buffer can be newer than its last revision."""
    numbers = [object_keys.parse_revision(key) for key in store.list_keys("labels")]
    if fnn := ArtifactSeries(store, "fnn", FnnHeader).read_latest():
        numbers.append(fnn.header.revision)
    if buffer := ArtifactSeries(store, "buffer", FeedbackBufferHeader).read_latest():
        numbers += [buffer.header.revision, int(buffer.arrays["revision"].max(initial=0))]
    return max(numbers, default=0)

"""A transactional outbox that publishes committed answers as revisions of the label set."""

import time
from collections.abc import Callable

import sqlalchemy as sa

from freshrl.contracts import object_keys
from freshrl.contracts.messages import LabelRevisionReady
from freshrl.labeling.quality.weight_limits import refresh_weight_limits
from freshrl.labeling.reconciliation import reconcile_with_store, republish_unflagged_failures
from freshrl.labeling.revisions import load_revision, serialize_revision
from freshrl.labeling.tables import answers, outboxes
from freshrl.messaging.service import ServiceContext
from freshrl.storage.database import Database

MAX_LABELS_PER_REVISION = 2000
CROWD_LABELER_COUNT, CROWD_INTERVAL_SECONDS = 16, 1
"""After a revision with answers of this many labelers, the next one waits, so that it amortizes its fixed cost."""


class Outbox:
    """A revision is committed before it is published, so any replica that repeats it sends the same bytes."""

    def __init__(
        self, database: Database, context: ServiceContext, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._clock, self._next_flush_at = clock, 0.0
        self._database, self._run = database, context.manifest.run
        self._store, self._bus_client = context.store, context.bus_client
        self._is_pending_answer = sa.and_(answers.c.run == self._run, answers.c.revision.is_(None))
        has_unsent_revision = sa.exists().where(outboxes.c.run == self._run, outboxes.c.unsent.is_not(None))
        self._select_has_work = sa.select(sa.exists().where(self._is_pending_answer) | has_unsent_revision)
        self._select_last_number = sa.select(outboxes.c.revision).filter_by(run=self._run)
        self._is_reconciled = False
        with database.write() as connection:
            connection.execute(database.insert(outboxes).values(run=self._run, revision=0).on_conflict_do_nothing())

    @property
    def is_flush_due(self) -> bool:
        return self._clock() >= self._next_flush_at

    def flush(self) -> None:
        """Publish at most one revision."""
        if not self._is_reconciled:
            reconcile_with_store(self._database, self._store, self._run)
            republish_unflagged_failures(self._database, self._store, self._run)
            self._is_reconciled = True
        refresh_weight_limits(self._database, self._run)
        with self._database.read() as connection:
            if not connection.scalar(self._select_has_work):
                return
            next_number = connection.scalars(self._select_last_number).one() + 1
        if load_revision(self._store, next_number):  # the database may have been restored while this process ran
            reconcile_with_store(self._database, self._store, self._run)
        if unsent_revision := self._commit_revision():
            number, body = unsent_revision
            self._publish_revision(number, body)
            with self._database.write() as connection:
                connection.execute(outboxes.update().filter_by(run=self._run, revision=number).values(unsent=None))

    def restore_revision(self, number: int) -> None:
        """Publish a lost revision again. Answers that have changed since are omitted: a later revision has them."""
        if load_revision(self._store, number):
            self._send_notification(number)
            return
        has_earlier_answers = sa.exists().where(answers.c.run == self._run, answers.c.revision.between(1, number - 1))
        with self._database.read() as connection:
            if number > (connection.scalar(self._select_last_number) or 0):
                return
            rows = connection.execute(answers.select().filter_by(run=self._run, revision=number)).mappings().all()
            # The database does not record which revisions were snapshots, but each of them meets this condition.
            is_snapshot = number > 1 and not connection.scalar(sa.select(has_earlier_answers))
            body = serialize_revision(connection, number, rows, is_snapshot=is_snapshot)
        self._publish_revision(number, body)

    def _commit_revision(self) -> tuple[int, str] | None:
        """The number and body of the unsent revision. If there is none, one is created from the pending answers."""
        with self._database.write() as connection:
            outbox = connection.execute(outboxes.select().filter_by(run=self._run).with_for_update()).one()
            if outbox.unsent:
                return outbox.revision, outbox.unsent
            number = outbox.revision + 1
            pending_ids = sa.select(answers.c.id).where(self._is_pending_answer).order_by(answers.c.id)
            update = answers.update().where(answers.c.id.in_(pending_ids.limit(MAX_LABELS_PER_REVISION)))
            if not (rows := connection.execute(update.values(revision=number).returning(answers)).mappings().all()):
                return None
            body = serialize_revision(connection, number, rows)
            connection.execute(outboxes.update().filter_by(run=self._run).values(revision=number, unsent=body))
        has_backlog = len(rows) == MAX_LABELS_PER_REVISION
        if not has_backlog and len({row["labeler"] for row in rows}) >= CROWD_LABELER_COUNT:
            self._next_flush_at = self._clock() + CROWD_INTERVAL_SECONDS
        return number, body

    def _publish_revision(self, number: int, body: str) -> None:
        self._store.put(object_keys.format_revision_key(number), body.encode())
        self._send_notification(number)

    def _send_notification(self, number: int) -> None:
        self._bus_client.send(LabelRevisionReady(key=object_keys.format_revision_key(number)))

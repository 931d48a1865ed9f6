"""The transaction of a labeler's request, which the requests of several labelers can share.

Locks are taken in this order: the labelers by id, the outbox, answers, and last the budget, for which all contend.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import sqlalchemy as sa

from freshrl.labeling.errors import QuotaExceededError
from freshrl.labeling.labeler_rows import LabelerRow, lock_labelers, save_labelers
from freshrl.labeling.tables import budgets
from freshrl.storage.database import Database
from freshrl.storage.direct_execution import execute_directly

_WORK_FIELDS = "answered_count", "label_count", "unsure_count", "last_answered_at", "labeling_seconds", "comment"
_CHANGE = sa.bindparam("change", type_=sa.Integer)
_UPDATE_BUDGET = (
    budgets.update()
    .where(budgets.c.run == sa.bindparam("run_name"), (_CHANGE < 0) | (budgets.c.spent + _CHANGE <= budgets.c.total))
    .values(spent=budgets.c.spent + _CHANGE)
    .returning(budgets.c.spent)
)


class _Work(NamedTuple):
    labeler: LabelerRow
    budget_change: int


class _Transaction(NamedTuple):
    connection: sa.Connection
    labelers: dict[int, LabelerRow]
    unsaved_work: list[_Work]


_current_transaction: ContextVar[_Transaction | None] = ContextVar("current_transaction", default=None)


@contextmanager
def begin_transaction(
    database: Database, labeler_ids: Collection[int]
) -> Iterator[tuple[sa.Connection, dict[int, LabelerRow]]]:
    """Yield a connection in a transaction, and the labelers' locked rows by id.

    A nested call joins the enclosing transaction, and its exceptions must propagate out of that. The rows are read only
    once, so each of the enclosing call's labelers may be in at most one nested call.
    """
    if enclosing := _current_transaction.get():
        yield enclosing.connection, enclosing.labelers
        return
    with database.write() as connection:
        transaction = _Transaction(connection, lock_labelers(connection, labeler_ids), [])
        with _current_transaction.set(transaction):
            yield connection, transaction.labelers
        _write_work(connection, transaction.unsaved_work)


def save_work(connection: sa.Connection, labeler: LabelerRow, *, budget_change: int) -> None:
    """Write the counts of `labeler`, and add `budget_change` to the spent budget.

    Within `begin_transaction`, this and any `QuotaExceededError` are deferred until just before the commit.
    """
    if transaction := _current_transaction.get():
        transaction.unsaved_work.append(_Work(labeler, budget_change))
    else:
        _write_work(connection, [_Work(labeler, budget_change)])


def _write_work(connection: sa.Connection, work_items: Sequence[_Work]) -> None:
    """All `work_items` are of one run."""
    save_labelers(connection, [work.labeler for work in work_items], _WORK_FIELDS)
    if change := sum(work.budget_change for work in work_items):
        parameters = {"run_name": work_items[0].labeler.run, "change": change}
        if not execute_directly(connection, _UPDATE_BUDGET, parameters) and change > 0:
            raise QuotaExceededError("no more answers are needed: the budget is exhausted")

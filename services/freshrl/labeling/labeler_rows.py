"""Typed access to the `labelers` table.

Each of a labeler's write transactions locks that labeler's row, which serializes them across replicas.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

import sqlalchemy as sa

from freshrl.contracts.labeler_api import LabelerProgress, LabelerStatus, Role
from freshrl.labeling.tables import budgets, labelers
from freshrl.storage.bulk_statements import KeyColumns, look_up_rows, update_rows
from freshrl.storage.direct_execution import execute_directly


class LabelerRow(NamedTuple):
    """`tables.labelers` documents the columns."""

    id: int
    run: str
    name: str
    role: Role
    status: LabelerStatus
    label_count: int
    unsure_count: int
    answered_count: int
    quota: int | None
    weight: float
    reliability: float | None
    agreement: float | None
    clips_before_gold_task: int
    gold_asked_count: int
    gold_correct_count: int
    gold_reset_at: float
    last_answered_at: float
    labeling_seconds: float
    comment: str | None
    signup_link_hash: str | None
    signup_parameters: dict[str, str] | None
    pseudonym: str
    erased_at: float | None
    remaining_budget: int | None
    """The number of answers left in the run's budget. None if the run has no budget."""

    @property
    def progress(self) -> LabelerProgress:
        return LabelerProgress(
            labels=self.label_count,
            unsure=self.unsure_count,
            answered=self.answered_count,
            person_seconds=self.labeling_seconds,
        )

    @property
    def is_over_budget(self) -> bool:
        """The budget does not apply to the owner."""
        return self.status != "owner" and self.remaining_budget is not None and self.remaining_budget <= 0

    @property
    def has_filled_quota(self) -> bool:
        return self.quota is not None and self.answered_count >= self.quota

    @property
    def is_done(self) -> bool:
        """True if the labeler's quota or the run's budget is exhausted."""
        return self.has_filled_quota or self.is_over_budget


class LabelerUpdate(TypedDict, total=False):
    """The fields that `update_labeler` writes. Only `labeler_status` writes `status` and `gold_reset_at`."""

    name: str
    label_count: int
    unsure_count: int
    answered_count: int
    quota: int
    weight: float
    reliability: float | None
    agreement: float | None
    clips_before_gold_task: int
    gold_asked_count: int
    gold_correct_count: int
    last_answered_at: float
    labeling_seconds: float
    comment: str | None
    signup_link_hash: str
    signup_parameters: dict[str, str] | None
    consented_at: float
    erased_at: float


_COLUMN_BY_FIELD = {
    "status": "standing",
    "label_count": "labels",
    "unsure_count": "unsure",
    "answered_count": "answered",
    "clips_before_gold_task": "clips_before_check",
    "gold_asked_count": "gold_asked",
    "gold_correct_count": "gold_right",
    "gold_reset_at": "forgiven_at",
    "last_answered_at": "seen_at",
    "labeling_seconds": "seconds",
    "signup_link_hash": "entrance",
    "signup_parameters": "visit",
}
"""Every other field has the name of its column."""

_SELECT_ALL = sa.select(
    *(labelers.c[_COLUMN_BY_FIELD.get(field, field)] for field in LabelerRow._fields if field != "remaining_budget"),
    sa.select(budgets.c.total - budgets.c.spent).where(budgets.c.run == labelers.c.run).label("remaining_budget"),
)
_HAS_ID = labelers.c.id == sa.bindparam("labeler_id")
_SELECT_BY_ID = _SELECT_ALL.where(_HAS_ID)
UPDATE_LABELER = labelers.update().where(_HAS_ID)


def list_labelers(connection: sa.Connection, run: str) -> list[LabelerRow]:
    query = _SELECT_ALL.where(labelers.c.run == run).order_by(labelers.c.id)
    return [LabelerRow._make(row) for row in connection.execute(query)]


def read_labeler(connection: sa.Connection, labeler_id: int) -> LabelerRow:
    return LabelerRow._make(connection.execute(_SELECT_BY_ID, {"labeler_id": labeler_id}).one())


def lock_labeler(connection: sa.Connection, labeler_id: int) -> LabelerRow:
    """Read the row and lock it until the transaction ends."""
    return lock_labelers(connection, [labeler_id])[labeler_id]


def lock_labelers(connection: sa.Connection, labeler_ids: Collection[int]) -> dict[int, LabelerRow]:
    """`lock_labeler` for several labelers. It locks in the order of the ids, so two calls cannot deadlock."""
    rows = look_up_rows(connection, _select_locked, labelers, [{"id": id_} for id_ in sorted(labeler_ids)])
    return {row.id: LabelerRow._make(row) for row in rows}


def _select_locked(key: KeyColumns) -> sa.Select[*tuple[Any, ...]]:
    return _SELECT_ALL.where(labelers.c.id == key["id"]).with_for_update(of=labelers, key_share=True)


def lock_all_labelers(connection: sa.Connection, run: str) -> None:
    query = sa.select(labelers.c.id).filter_by(run=run).order_by(labelers.c.id)
    connection.execute(query.with_for_update(key_share=True))


def read_remaining_budget(connection: sa.Connection, run: str) -> int | None:
    """None if the run has no budget."""
    remaining_count: int | None = connection.scalar(
        sa.select(budgets.c.total - budgets.c.spent).where(budgets.c.run == run)
    )
    return remaining_count


def update_labeler(connection: sa.Connection, labeler_id: int, **fields: Unpack[LabelerUpdate]) -> None:
    columns = {_COLUMN_BY_FIELD.get(field, field): value for field, value in fields.items()}
    execute_directly(connection, UPDATE_LABELER, {"labeler_id": labeler_id, **columns})


def save_labelers(connection: sa.Connection, rows: Sequence[LabelerRow], fields: Sequence[str]) -> None:
    """Write `fields` of each of `rows`, which must be locked."""
    columns = {_COLUMN_BY_FIELD.get(field, field): field for field in ("id", *fields)}
    update_rows(connection, labelers, [{name: getattr(row, field) for name, field in columns.items()} for row in rows])

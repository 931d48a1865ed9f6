"""The upper bound on the training weight of a labeler who has not qualified on gold tasks."""

from typing import Any

import sqlalchemy as sa

from freshrl.contracts.labels import ABSTENTIONS
from freshrl.labeling.labeler_rows import LabelerRow, lock_labeler, update_labeler
from freshrl.labeling.labeler_status import EXCLUDED_STATUSES
from freshrl.labeling.quality.dawid_skene import compute_weight
from freshrl.labeling.republishing import republish_labels
from freshrl.labeling.tables import answers, labelers
from freshrl.storage.database import Database
from freshrl.storage.direct_execution import execute_directly

UNQUALIFIED_WEIGHT = 0.25


def build_gold_condition(table: sa.FromClause) -> sa.ColumnElement[bool]:
    """`table` is `answers` or an alias of it."""
    return sa.and_(table.c.gold == sa.true(), ~table.c.withdrawn, table.c.verdict.not_in(ABSTENTIONS))


_gold_answers, _own_answers = answers.alias(), answers.alias()
_HAS_LABELED_SINCE_RESUME = sa.exists().where(
    _own_answers.c.labeler == labelers.c.id,
    ~_own_answers.c.checking,
    _own_answers.c.answered_at > labelers.c.forgiven_at,
)
_IS_UNQUALIFIED = sa.or_(
    labelers.c.gold_right == 0,
    # A pause, a failure or a ban overwrites the status, so only the weight records that the limit applied before it.
    labelers.c.weight <= UNQUALIFIED_WEIGHT,
    # A resumed labeler keeps the previous weight until they add a label without having qualified again.
    (labelers.c.standing == "qualifying") & ((labelers.c.forgiven_at == 0) | _HAS_LABELED_SINCE_RESUME),
)


def _build_max_weight(run: sa.ColumnElement[str]) -> sa.Label[float]:
    has_gold = sa.exists().where(_gold_answers.c.run == run, build_gold_condition(_gold_answers))
    is_limited = labelers.c.standing.not_in(["owner", "active"]) & has_gold & _IS_UNQUALIFIED
    return sa.case((is_limited, UNQUALIFIED_WEIGHT), else_=1.0).label("max_weight")


def _select_limited(max_weight: sa.Label[float]) -> sa.Select[*tuple[Any, ...]]:
    is_limited = (labelers.c.weight > max_weight) | (labelers.c.weight == UNQUALIFIED_WEIGHT)
    return sa.select(*labelers.c["id", "weight", "reliability"], max_weight).where(is_limited).order_by(labelers.c.id)


MAX_WEIGHT = _build_max_weight(labelers.c.run)
"""The upper bound on `labelers.weight`, as a column of a query on `labelers`."""

_RUN = sa.bindparam("run", type_=sa.Text)
# With the run as a parameter, the search for its gold is made once, and not for each labeler.
_SELECT_LIMITED_IN_RUN = _select_limited(_build_max_weight(_RUN)).where(labelers.c.run == _RUN)
_SELECT_LIMITED_BY_ID = _select_limited(MAX_WEIGHT).where(labelers.c.id == sa.bindparam("labeler_id"))


def read_max_weight(connection: sa.Connection, labeler_id: int) -> float:
    return float(connection.scalars(sa.select(MAX_WEIGHT).where(labelers.c.id == labeler_id)).one())


def set_weight(connection: sa.Connection, labeler: LabelerRow, weight: float) -> None:
    """An excluded labeler's labels are not republished: their weight stays 0, and the FNN would be reinitialized."""
    update_labeler(connection, labeler.id, weight=weight)
    if labeler.status not in EXCLUDED_STATUSES:
        republish_labels(connection, labeler)


def update_weight_limit(connection: sa.Connection, labeler_id: int) -> None:
    """Apply the limit of an unqualified labeler to `labelers.weight`, or remove it."""
    labeler = lock_labeler(connection, labeler_id)
    if new_weights := _find_weight_changes(connection, _SELECT_LIMITED_BY_ID, labeler_id=labeler_id):
        set_weight(connection, labeler, new_weights[labeler_id])


def update_weight_limits(connection: sa.Connection, run: str) -> None:
    """Call `update_weight_limit` for every labeler of `run`, in the caller's transaction."""
    for labeler_id in _find_weight_changes(connection, _SELECT_LIMITED_IN_RUN, run=run):
        update_weight_limit(connection, labeler_id)


def refresh_weight_limits(database: Database, run: str) -> None:
    """`update_weight_limits` for polling: it takes no lock unless a weight changes, and then one labeler's at a time.

    Polling covers imports, withdrawn gold and runs stored by earlier versions.
    """
    with database.read() as connection:
        new_weights = _find_weight_changes(connection, _SELECT_LIMITED_IN_RUN, run=run)
    for labeler_id in new_weights:
        with database.write() as connection:
            update_weight_limit(connection, labeler_id)


def _find_weight_changes(connection: sa.Connection, query: sa.Executable, **parameters: object) -> dict[int, float]:
    """The new weight, by labeler id, of those in `query` whose limit has started or ceased to apply."""
    new_weights = {}
    for row in execute_directly(connection, query, parameters):
        estimate = 1 if row.reliability is None else round(compute_weight(row.reliability), 2)
        if row.weight > row.max_weight or (row.max_weight == 1 and estimate != row.weight):
            new_weights[row.id] = min(estimate, row.max_weight)
    return new_weights

"""Builds a `LabelRevision` from rows of `answers`, and loads one from the store."""

from collections.abc import Sequence

import sqlalchemy as sa
from pydantic import ValidationError

from freshrl.contracts import object_keys
from freshrl.contracts.errors import ObjectNotFoundError
from freshrl.contracts.labels import Label, LabelRevision
from freshrl.labeling.labeler_status import EXCLUDED_STATUSES, get_training_weight
from freshrl.labeling.quality.weight_limits import MAX_WEIGHT
from freshrl.labeling.tables import labelers
from freshrl.storage.object_store import ObjectStore

_SELECT_WEIGHTS = sa.select(*labelers.c["id", "standing", "weight"], MAX_WEIGHT)


def serialize_revision(
    connection: sa.Connection, number: int, answer_rows: Sequence[sa.RowMapping], *, is_snapshot: bool = False
) -> str:
    """The revision's JSON. Each label has its labeler's current training weight."""
    query = _SELECT_WEIGHTS.where(labelers.c.id.in_({answer["labeler"] for answer in answer_rows}))
    weight_by_labeler, excluded_ids = {}, set()
    for row in connection.execute(query):
        weight_by_labeler[row.id] = get_training_weight(row.standing, min(row.weight, row.max_weight))
        if row.standing in EXCLUDED_STATUSES:
            excluded_ids.add(row.id)
    labels = [
        Label(
            **answer,
            weight=0 if answer["withdrawn"] else weight_by_labeler[answer["labeler"]],
            banned=answer["labeler"] in excluded_ids,
        )
        for answer in answer_rows
    ]
    return LabelRevision(number=number, labels=labels, snapshot=is_snapshot).model_dump_json()


def load_revision(store: ObjectStore, number: int) -> LabelRevision | None:
    """None if the stored revision is missing or corrupt."""
    try:
        return LabelRevision.model_validate_json(store.get(object_keys.format_revision_key(number)))
    except ObjectNotFoundError, ValidationError:
        return None

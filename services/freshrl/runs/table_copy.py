"""Reads, writes and deletes all of one run's database rows."""

from collections.abc import Callable, Mapping
from itertools import batched
from typing import Any

import sqlalchemy as sa

from freshrl.contracts.labels import LabelRevision
from freshrl.labeling import tables
from freshrl.labeling.clip_ids import derive_clip_id
from freshrl.storage import leader_lease, run_stats

TABLES = [table for module in (run_stats, leader_lease, tables) for table in module.metadata.sorted_tables]
"""In foreign key order: a table precedes the tables that refer to it."""

MAX_IDS_PER_QUERY = 1000

type RowsByTable = dict[sa.Table, list[dict[str, Any]]]


def read_rows(connection: sa.Connection, run: str) -> RowsByTable:
    def read_table(table: sa.Table) -> list[dict[str, Any]]:
        query = table.select().where(_build_run_filter(table, run)).order_by(*table.primary_key)
        return [dict(row) for row in connection.execute(query).mappings()]

    return {table: read_table(table) for table in TABLES}


def delete_rows(connection: sa.Connection, run: str) -> None:
    for table in reversed(TABLES):
        connection.execute(table.delete().where(_build_run_filter(table, run)))


def map_conflicting_clip_ids(connection: sa.Connection, rows_by_table: RowsByTable, run: str) -> dict[str, str]:
    """A new id for each clip of `run` whose id another run in the database has."""
    return {
        clip_id: derive_clip_id(clip_id, run)
        for clip_ids in batched((row["id"] for row in rows_by_table[tables.clips]), MAX_IDS_PER_QUERY, strict=False)
        for clip_id in connection.scalars(sa.select(tables.clips.c.id).where(tables.clips.c.id.in_(clip_ids)))
    }


def write_rows(
    connection: sa.Connection, rows_by_table: RowsByTable, new_clip_ids: Mapping[str, str]
) -> Callable[[str | bytes], str]:
    """Insert the rows under new ids, because the runs in a database share its id sequences.

    Returns a function that maps the answer and clip ids in a `LabelRevision`'s JSON to the new ones.
    """
    id_maps: dict[sa.Table, dict[int, int]] = {table: {} for table in TABLES}
    clip_ids = tables.clips.c.id

    def remap_revision(revision_json: str | bytes) -> str:
        revision = LabelRevision.model_validate_json(revision_json)
        for label in revision.labels:
            label.id = id_maps[tables.answers][label.id]
            label.clip = new_clip_ids.get(label.clip, label.clip)
        return revision.model_dump_json()

    for table, source_rows in rows_by_table.items():
        rows = [dict(row) for row in source_rows]
        clip_id_names = [column.name for column in table.c if column is clip_ids or column.references(clip_ids)]
        for row in rows:
            row |= {name: new_clip_ids.get(row[name], row[name]) for name in clip_id_names}
            for foreign_key in table.foreign_keys:
                if foreign_key.column is tables.labelers.c.id and row[foreign_key.parent.name] is not None:
                    row[foreign_key.parent.name] = id_maps[tables.labelers][row[foreign_key.parent.name]]
            if table is tables.outboxes and row["unsent"]:
                row["unsent"] = remap_revision(row["unsent"])
        if rows and (id_column := table.autoincrement_column) is not None:
            old_ids = [row.pop(id_column.name) for row in rows]
            new_ids = connection.scalars(table.insert().returning(id_column, sort_by_parameter_order=True), rows)
            id_maps[table] = dict(zip(old_ids, new_ids, strict=True))
        elif rows:
            connection.execute(table.insert(), rows)
    return remap_revision


def _build_run_filter(table: sa.Table, run: str) -> sa.ColumnElement[bool]:
    if "run" in table.c:
        return table.c.run == run
    return table.c.labeler.in_(sa.select(tables.labelers.c.id).filter_by(run=run))

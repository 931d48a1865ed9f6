"""Reads or writes many rows in one round trip.

PostgreSQL receives the rows as one JSON parameter, so the statement's text and plan do not depend on their number.
SQLite runs in this process, and executes a statement per row.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa

from freshrl.storage.direct_execution import execute_directly

type Rows = Sequence[Mapping[str, Any]]
"""Values by column name. All rows have the same columns."""
type KeyColumns = Mapping[str, sa.ColumnElement[Any]]
type QueryBuilder = Callable[[KeyColumns], sa.Select[*tuple[Any, ...]]]


def insert_rows(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    if rows and connection.dialect.name == "sqlite":
        connection.execute(table.insert(), rows)
    elif rows:
        execute_directly(connection, _build_insert(table, tuple(rows[0])), {"rows": rows})


def update_rows(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    """Match on the column `id`. The caller must hold the rows' locks, because the order of updates is unspecified."""
    if rows and connection.dialect.name == "sqlite":
        # `id` is not assigned, because SQLite would then scan each table that has a foreign key to it.
        parameters = [{"row_id" if name == "id" else name: value for name, value in row.items()} for row in rows]
        connection.execute(_build_row_update(table), parameters)
    elif rows:
        execute_directly(connection, _build_update(table, tuple(rows[0])), {"rows": rows})


def look_up_rows(
    connection: sa.Connection, build_query: QueryBuilder, key_table: sa.Table, keys: Rows
) -> Sequence[sa.Row[*tuple[Any, ...]]]:
    """The first row, if any, of the query for each of `keys`, whose columns are those of `key_table`.

    Keys are looked up in order. The query is cached by `build_query`, which must therefore be a module-level function.
    """
    if connection.dialect.name == "sqlite":
        query = _build_row_lookup(build_query, tuple(keys[0]))
        return [row for key in keys if (row := connection.execute(query, key).first())]
    return execute_directly(connection, _build_lookup(build_query, key_table, tuple(keys[0])), {"rows": keys})


def _build_recordset(table: sa.Table, column_names: tuple[str, ...]) -> sa.TableValuedAlias:
    columns = (sa.column(name, table.c[name].type) for name in column_names)
    recordset = sa.func.json_to_recordset(sa.bindparam("rows", type_=sa.JSON))
    return recordset.table_valued(*columns).render_derived(with_types=True)


@cache
def _build_insert(table: sa.Table, column_names: tuple[str, ...]) -> sa.Insert:
    return table.insert().from_select(column_names, _build_recordset(table, column_names).select())


@cache
def _build_update(table: sa.Table, column_names: tuple[str, ...]) -> sa.Update:
    recordset = _build_recordset(table, column_names)
    values = {name: recordset.c[name] for name in column_names if name != "id"}
    return table.update().where(table.c.id == recordset.c.id).values(values)


@cache
def _build_row_update(table: sa.Table) -> sa.Update:
    return table.update().where(table.c.id == sa.bindparam("row_id"))


@cache
def _build_lookup(build_query: QueryBuilder, key_table: sa.Table, key_names: tuple[str, ...]) -> sa.Executable:
    keys = _build_recordset(key_table, key_names)
    # LIMIT forces an index lookup per key. The planner assumes 100 keys, for which it would scan whole tables.
    match = build_query(dict(keys.c.items())).limit(sa.literal_column("1")).lateral()
    return sa.select(match).select_from(keys.join(match, sa.true()))


@cache
def _build_row_lookup(build_query: QueryBuilder, key_names: tuple[str, ...]) -> sa.Executable:
    return build_query({name: sa.bindparam(name) for name in key_names})

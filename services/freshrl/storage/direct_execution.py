"""Executes a prebuilt statement on PostgreSQL in under half the CPU time of `Connection.execute`."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

MAX_CACHED_STATEMENTS = 256


class _CompiledStatement(NamedTuple):
    sql: str
    constants: Mapping[str, Any]
    serializers: dict[str, Callable[[Any], Any]]
    """By parameter name."""


def execute_directly(connection: sa.Connection, statement: Any, parameters: Mapping[str, Any]) -> Sequence[Any]:
    """Return the rows, if any, as named tuples.

    `statement` is cached, so it must be built once. Python-side column defaults are not applied.
    """
    if connection.dialect.name == "sqlite":
        result = connection.execute(statement, parameters)
        return result.all() if result.returns_rows else []
    driver_error = connection.dialect.loaded_dbapi.Error
    try:
        compiled = _compile_statement(connection.dialect, statement, tuple(parameters))
        values = {**compiled.constants, **parameters}
        for name, serialize in compiled.serializers.items():
            values[name] = serialize(values[name])
        cursor = _get_cursor(connection, compiled.sql).execute(compiled.sql, values)
        return [] if cursor.rownumber is None else cursor.fetchall()
    except driver_error as error:
        if connection.connection.closed:
            connection.invalidate(error)
        raise DBAPIError.instance(None, None, error, driver_error) from error


def fetch_first(connection: sa.Connection, statement: Any, parameters: Mapping[str, Any]) -> Any:
    """The first row of `execute_directly`, or None."""
    return next(iter(execute_directly(connection, statement, parameters)), None)


def _get_cursor(connection: sa.Connection, sql: str) -> Any:
    """psycopg keeps the parsed statement and the type adapters for as long as a cursor repeats one statement."""
    if (cursor := connection.info.get(sql)) is None:
        from psycopg.rows import namedtuple_row  # slow to import

        cursor = connection.info[sql] = connection.connection.cursor(row_factory=namedtuple_row)
    return cursor


@lru_cache(MAX_CACHED_STATEMENTS)
def _compile_statement(dialect: sa.Dialect, statement: Any, parameter_names: tuple[str, ...]) -> _CompiledStatement:
    compiled = statement.compile(dialect=dialect, column_keys=parameter_names)
    expanded = compiled.construct_expanded_state(dict.fromkeys(parameter_names))
    serializers = {
        name: serialize
        for parameter, name in compiled.bind_names.items()
        if name in parameter_names and (serialize := parameter.type.dialect_impl(dialect).bind_processor(dialect))
    }
    return _CompiledStatement(expanded.statement, expanded.parameters, serializers)

"""Connects to PostgreSQL: directly, through a transaction pooler such as PgBouncer, or to the primary of several hosts.

Nothing here sets session state or sends a start-up parameter, neither of which a transaction pooler supports.
"""

import os
import ssl
from itertools import zip_longest
from typing import Any

import certifi
import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from freshrl.contracts.errors import FreshError

# A network partition, or a replica that hangs while it holds a row lock, must not block other replicas indefinitely.
TIMEOUT_PARAMETERS = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 5, "keepalives_interval": 5}
BEGIN_STATEMENT = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '15s'"
POOL_OPTIONS = {"pool_size": 12, "max_overflow": 0, "pool_use_lifo": True}
"""Overflow connections are closed after each use, which adds latency. A recently used one has prepared statements."""


def parse_url(url: str) -> dict[str, Any]:
    """Return libpq's connection parameters. Those in `url` override the defaults."""
    try:
        parameters: dict[str, Any] = TIMEOUT_PARAMETERS | conninfo_to_dict(url)
    except psycopg.ProgrammingError, UnicodeDecodeError:  # libpq's message may quote the password
        raise FreshError(
            "FRESHRL_DATABASE is not a valid PostgreSQL URL: expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with a percent-encoded password and only libpq's parameters"
        ) from None
    if "," in parameters.get("host", ""):
        parameters.setdefault("target_session_attrs", "read-write")
    if parameters.get("sslrootcert", os.environ.get("PGSSLROOTCERT")) == "system":
        # The OpenSSL in psycopg's binary build has its own, empty, certificate directory.
        if parameters.setdefault("sslmode", "verify-full") != "verify-full":
            raise FreshError("FRESHRL_DATABASE: sslrootcert=system requires sslmode=verify-full")
        parameters["sslrootcert"] = ssl.get_default_verify_paths().cafile or certifi.where()
    return parameters


def format_addresses(parameters: dict[str, Any]) -> str:
    hosts, ports = (parameters.get(name, "").split(",") for name in ("host", "port"))
    addresses = zip_longest(hosts, ports, fillvalue=ports[0])  # a single port applies to every host
    return ", ".join(f"{host or 'localhost'}:{port or 5432}" for host, port in addresses)


def create_engine(parameters: dict[str, Any]) -> sa.Engine:
    engine = sa.create_engine("postgresql+psycopg://", connect_args=parameters | {"autocommit": True}, **POOL_OPTIONS)
    sa.event.listen(engine, "connect", _disable_prepared_statements_if_pooled)
    sa.event.listen(engine, "handle_error", _invalidate_pool_if_read_only)
    return engine


def _disable_prepared_statements_if_pooled(connection: psycopg.Connection[Any], _: object) -> None:
    """Prepared statements are session state. A pooler reports a process id of its own at start-up."""
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None


def _invalidate_pool_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """After a failover, the pooled connections may all be to a server that has become a standby."""
    if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True

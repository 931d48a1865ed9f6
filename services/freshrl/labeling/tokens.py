"""Bearer tokens, and the labelers that they identify. Only a token's hash is stored."""

import base64
import hashlib
import hmac
import secrets
import time
from typing import NamedTuple

import sqlalchemy as sa

from freshrl.contracts.labeler_api import Role
from freshrl.labeling.tables import credentials, labelers

TOKEN_BYTES = 24

_SELECT_BY_TOKEN = (
    sa.select(*labelers.c["id", "run", "name", "role"], credentials.c.manages)
    .join(credentials)
    .filter_by(token_sha256=sa.bindparam("token_hash"), revoked_at=None)
)


class AuthenticatedLabeler(NamedTuple):
    id: int
    name: str
    role: Role
    has_owner_access: bool = False
    """True if the token grants access to the owner's page and API."""


def generate_token() -> str:
    return secrets.token_urlsafe(TOKEN_BYTES)


def derive_token(secret: bytes, salt: str) -> str:
    """A token in the format of `generate_token`, which neither `secret` nor `salt` reveals alone."""
    return base64.urlsafe_b64encode(hmac.digest(secret, salt.encode(), "sha256")[:TOKEN_BYTES]).decode()


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def issue_token(
    connection: sa.Connection, labeler_id: int, *, has_owner_access: bool = False, is_run_link: bool = False
) -> str:
    token = generate_token()
    columns = {
        "labeler": labeler_id,
        "manages": has_owner_access,
        "is_run_link": is_run_link,
        "created_at": time.time(),
    }
    connection.execute(credentials.insert().values(token_sha256=hash_token(token), **columns))
    return token


def find_labeler_by_token(connection: sa.Connection, run: str, token: str) -> AuthenticatedLabeler | None:
    """None if `token` is unknown, revoked or of another run."""
    # `run` is not part of the query: with outdated statistics, PostgreSQL would then scan the run's labelers.
    row = connection.execute(_SELECT_BY_TOKEN, {"token_hash": hash_token(token)}).first()
    return AuthenticatedLabeler(row.id, row.name, row.role, row.manages) if row and row.run == run else None

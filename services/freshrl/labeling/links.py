"""Lists and revokes a run's links, which are the labelers' tokens and the sign-up links."""

import re
import time

import sqlalchemy as sa

from freshrl.contracts.labeler_api import Role
from freshrl.contracts.owner_api import LinkReport
from freshrl.labeling.errors import NotFoundError
from freshrl.labeling.labeler_rows import lock_labeler
from freshrl.labeling.labelers import LabelerRepository, normalize_name
from freshrl.labeling.tables import credentials, entrances, labelers
from freshrl.labeling.tokens import hash_token, issue_token
from freshrl.storage.database import Database

LINK_ID_LENGTH = 12


class LinkRepository:
    def __init__(self, database: Database, run: str) -> None:
        self._database, self._run = database, run
        self._labeler_repository = LabelerRepository(database, run)

    def list_links(self) -> list[LinkReport]:
        """All links, revoked ones included, oldest first."""
        with self._database.read() as connection:
            return list(self._read_links(connection).values())

    def read_revoked_hashes(self) -> frozenset[str]:
        labeler_links = sa.select(credentials.c.token_sha256).join(labelers).where(labelers.c.run == self._run)
        signup_links = sa.select(entrances.c.token_sha256).filter_by(run=self._run)
        query = sa.union_all(
            labeler_links.where(credentials.c.revoked_at.is_not(None)),
            signup_links.where(entrances.c.revoked_at.is_not(None)),
        )
        with self._database.read() as connection:
            return frozenset(connection.scalars(query))

    def revoke_links(self, *targets: str) -> list[LinkReport]:
        """Revoke and return the links that `targets` match. If one target matches no link, nothing is revoked."""
        with self._database.write() as connection:
            # A concurrent sign-up holds its labeler's row lock: wait for it, so that its token is matched too.
            labeler_ids = sa.select(credentials.c.labeler).distinct().order_by(credentials.c.labeler)
            is_matched = credentials.c.token_sha256.in_(_match_hashes(self._read_links(connection), targets))
            for labeler_id in connection.scalars(labeler_ids.where(is_matched)).all():
                lock_labeler(connection, labeler_id)
            hashes = _match_hashes(self._read_links(connection), targets)
            for table in credentials, entrances:
                update = table.update().where(table.c.token_sha256.in_(hashes)).filter_by(revoked_at=None)
                connection.execute(update.values(revoked_at=time.time()))
            return [link for token_hash, link in self._read_links(connection).items() if token_hash in hashes]

    def ensure_run_token(self, stored_token: str, name: str, role: Role, *, has_owner_access: bool = False) -> str:
        """Return `stored_token` if it is this labeler's active run link. Otherwise revoke and replace that link."""
        with self._database.write() as connection:
            labeler_id = self._labeler_repository.get_or_create_labeler(connection, name, role)
            active_link = {"labeler": labeler_id, "manages": has_owner_access, "is_run_link": True, "revoked_at": None}
            active_hashes = connection.scalars(sa.select(credentials.c.token_sha256).filter_by(**active_link)).all()
            if hash_token(stored_token) in active_hashes:
                return stored_token
            connection.execute(credentials.update().filter_by(**active_link).values(revoked_at=time.time()))
            return issue_token(connection, labeler_id, has_owner_access=has_owner_access, is_run_link=True)

    def _read_links(self, connection: sa.Connection) -> dict[str, LinkReport]:
        """The run's links by token hash, oldest first."""
        columns = "token_sha256", "created_at", "revoked_at"
        kind = sa.case((credentials.c.manages, "owner"), (labelers.c.role == "teacher", "teacher"), else_="labeler")
        query = sa.union_all(
            sa.select(*credentials.c[columns], kind.label("kind"), labelers.c.name)
            .join_from(credentials, labelers)
            .where(labelers.c.run == self._run),
            sa.select(*entrances.c[columns], sa.literal("crowd"), sa.null()).where(entrances.c.run == self._run),
        )
        return {
            row.token_sha256: LinkReport(
                id=get_link_id(row.token_sha256),
                kind=row.kind,
                name=row.name,
                created_at=row.created_at,
                revoked_at=row.revoked_at,
            )
            for row in sorted(connection.execute(query), key=lambda row: (row.created_at or 0, row.token_sha256))
        }


def get_link_id(token_hash: str) -> str:
    """Derived from the hash, so links of earlier releases have an id, and `freshrl move` does not change it."""
    return token_hash[:LINK_ID_LENGTH]


def _match_hashes(links: dict[str, LinkReport], targets: tuple[str, ...]) -> set[str]:
    return {token_hash for target in targets for token_hash in _match_target(links, target)}


def _match_target(links: dict[str, LinkReport], target: str) -> set[str]:
    """Token hashes for the first of these that `target` matches: URL or token, id, exact name, normalized name."""
    normalized = normalize_name(target)
    matches = (
        links.keys() & {hash_token(segment) for segment in re.findall(r"[\w-]+", target, re.ASCII)}
        or {token_hash for token_hash, link in links.items() if link.id == normalized}
        or {token_hash for token_hash, link in links.items() if link.name == target}
        or {token_hash for token_hash, link in links.items() if link.name and normalize_name(link.name) == normalized}
    )
    if not matches:
        raise NotFoundError(f"no link of this run has the id, URL or labeler name {target!r}: see `freshrl links list`")
    return matches

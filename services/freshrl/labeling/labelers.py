"""The registry of a run's labelers."""

import unicodedata

import sqlalchemy as sa

from freshrl.contracts.labeler_api import AnswerCounts, LabelerStatus, Role
from freshrl.labeling import tokens
from freshrl.labeling.errors import NameConflictError, NotFoundError
from freshrl.labeling.labeler_rows import update_labeler
from freshrl.labeling.labeler_status import add_initial_status
from freshrl.labeling.tables import labelers
from freshrl.storage.database import Database

OWNER = "owner"
"""The name of the trusted labeler, whose answers are the source of gold questions."""


class LabelerRepository:
    def __init__(self, database: Database, run: str) -> None:
        self._database, self._run = database, run
        self._is_in_run = labelers.c.run == run
        self._select_has_teacher = sa.select(sa.exists().where(self._is_in_run, labelers.c.role == "teacher"))
        self._select_has_labels_from_people = sa.select(
            sa.exists().where(self._is_in_run, labelers.c.role != "teacher", labelers.c.labels > 0)
        )
        self._select_answer_counts = sa.select(*map(sa.func.sum, labelers.c["labels", "unsure"])).where(self._is_in_run)

    def invite_labeler(self, name: str, role: Role, *, quota: int | None = None, has_owner_access: bool = False) -> str:
        """Return a new token for the labeler, creating the labeler if necessary.

        For a `name` from user input, call `create_labeler` or `reissue_token` instead.
        """
        with self._database.write() as connection:
            labeler_id = self.get_or_create_labeler(connection, name, role)
            if quota:
                update_labeler(connection, labeler_id, quota=quota)
            return tokens.issue_token(connection, labeler_id, has_owner_access=has_owner_access)

    def create_labeler(self, name: str, role: Role, *, quota: int | None = None, has_owner_access: bool = False) -> str:
        """Create a labeler other than the owner, and return its token. No labeler of either role may have `name`."""
        insert = self._build_insert(name, role, quota=quota).returning(labelers.c.id)
        with self._database.write() as connection:
            matches = self._find_matching_names(connection, name)
            if not matches and (labeler_id := connection.scalar(insert)):
                return tokens.issue_token(connection, labeler_id, has_owner_access=has_owner_access)
        existing_name, existing_role = matches[0] if matches else (name, role)
        raise NameConflictError(
            f"name={name!r} is taken by the {existing_role} {existing_name!r}: choose another name, "
            f"or reissue that {existing_role}'s link (`freshrl invite --reissue`)"
        )

    def reissue_token(self, name: str, role: Role, *, quota: int | None = None, has_owner_access: bool = False) -> str:
        """Return another token for an existing labeler. `quota=None` leaves the quota unchanged."""
        with self._database.read() as connection:
            names = [match for match, match_role in self._find_matching_names(connection, name) if match_role == role]
        if not names:
            raise NotFoundError(f"cannot reissue a link: this run has no {role} named {name!r}")
        return self.invite_labeler(
            name if name in names else names[0], role, quota=quota, has_owner_access=has_owner_access
        )

    def get_or_create_labeler(
        self, connection: sa.Connection, name: str, role: Role, *, imported_status: LabelerStatus | None = None
    ) -> int:
        """Return the labeler's id. An existing labeler ignores `imported_status`."""
        connection.execute(self._build_insert(name, role, imported_status=imported_status))
        query = sa.select(labelers.c.id).where(self._is_in_run).filter_by(name=name, role=role)
        labeler_id: int = connection.scalars(query).one()
        return labeler_id

    def authenticate_token(self, token: str) -> tokens.AuthenticatedLabeler | None:
        with self._database.read() as connection:
            return tokens.find_labeler_by_token(connection, self._run, token)

    def has_teacher(self) -> bool:
        with self._database.read() as connection:
            return bool(connection.scalar(self._select_has_teacher))

    def has_labels_from_people(self) -> bool:
        with self._database.read() as connection:
            return bool(connection.scalar(self._select_has_labels_from_people))

    def get_answer_counts(self) -> AnswerCounts:
        with self._database.read() as connection:
            label_count, unsure_count = connection.execute(self._select_answer_counts).one()
        return AnswerCounts(labels=label_count or 0, unsure=unsure_count or 0)

    def _build_insert(
        self, name: str, role: Role, *, quota: int | None = None, imported_status: LabelerStatus | None = None
    ) -> sa.Insert:
        """The statement does nothing if the labeler exists."""
        insert = self._database.insert(labelers).values(run=self._run, name=name, role=role, quota=quota)
        return add_initial_status(
            insert.on_conflict_do_nothing(), is_owner=name == OWNER, imported_status=imported_status
        )

    def _find_matching_names(self, connection: sa.Connection, name: str) -> list[tuple[str, Role]]:
        """Names and roles that equal `name` once normalized. The owner is included even before its row exists."""
        rows = connection.execute(sa.select(*labelers.c["name", "role"]).where(self._is_in_run).order_by(labelers.c.id))
        candidates: list[tuple[str, Role]] = [(OWNER, "person"), *((row.name, row.role) for row in rows)]
        return [candidate for candidate in candidates if normalize_name(candidate[0]) == normalize_name(name)]


def normalize_name(name: str) -> str:
    """The form in which names are compared: letter case, Unicode representation and spacing are ignored."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())

"""Sign-up links, each shared by a whole crowd.

A crowdsourcing platform appends each participant's id to the link, and receives a completion code in return.

To list a link, its token is derived again from a secret in the object store and a salt in the database.
"""

import secrets
import time
from collections import Counter
from collections.abc import Mapping

import sqlalchemy as sa

from freshrl.contracts import object_keys
from freshrl.contracts.errors import ObjectNotFoundError
from freshrl.contracts.owner_api import AdmissionResponse, SignupConfig, SignupLinkReport
from freshrl.labeling.admission import SignupLink, decide_admission
from freshrl.labeling.errors import ForbiddenError, NotFoundError, QuotaExceededError, RequestError
from freshrl.labeling.exit_messages import build_exit_message
from freshrl.labeling.labeler_rows import lock_labeler, read_labeler, read_remaining_budget
from freshrl.labeling.labelers import LabelerRepository
from freshrl.labeling.links import get_link_id
from freshrl.labeling.quality import gold
from freshrl.labeling.submissions import list_submissions, start_submission
from freshrl.labeling.tables import answers, entrances, labelers
from freshrl.labeling.tokens import TOKEN_BYTES, derive_token, generate_token, hash_token, issue_token
from freshrl.storage.database import Database
from freshrl.storage.object_store import ObjectStore


class SignupLinkRepository:
    def __init__(self, database: Database, store: ObjectStore, run: str) -> None:
        self._database, self._store, self._run = database, store, run
        self._labeler_repository = LabelerRepository(database, run)
        self._select_active_links = entrances.select().filter_by(run=run, revoked_at=None)

    def create_link(self, config: SignupConfig) -> str:
        """Create a sign-up link, and return its token."""
        secret, salt = secrets.token_bytes(TOKEN_BYTES), generate_token()
        token = derive_token(secret, salt)
        self._store.put(object_keys.format_link_secret_key(hash_token(token)), secret)
        with self._database.write() as connection:
            # The row lock makes a concurrent removal of the gold wait, and then see this link.
            if not connection.scalar(_select_gold_answer(self._run).with_for_update(read=True)):
                raise RequestError(
                    "this run has no gold questions, so nobody in a crowd would be checked: give at least "
                    f"{gold.MIN_GOLD_COUNT} labels as the owner, half good and half bad, then run "
                    "`freshrl crowd gold DIR` or press Make gold on the owner's page"
                )
            columns = {"run": self._run, "terms": config.model_dump(), "created_at": time.time(), "token_salt": salt}
            connection.execute(entrances.insert().values(token_sha256=hash_token(token), **columns))
        return token

    def find_link(self, token: str) -> SignupLink | None:
        """None if `token` is unknown, revoked or of another run."""
        with self._database.read() as connection:
            query = self._select_active_links.filter_by(token_sha256=hash_token(token))
            return _find_link(connection, query)

    def reload_link(self, link: SignupLink) -> SignupLink:
        """The current configuration of a cached `link`."""
        with self._database.read() as connection:
            return self._read_link(connection, link.token_hash)

    def list_links(self) -> list[SignupLinkReport]:
        """The links that are not revoked, oldest first."""
        order = sa.func.coalesce(entrances.c.created_at, 0), entrances.c.token_sha256
        with self._database.read() as connection:
            rows = connection.execute(self._select_active_links.order_by(*order)).all()
            all_submissions = list_submissions(connection, self._run) if rows else []
            remaining_budget = read_remaining_budget(connection, self._run)
        reserved_count = sum(submission.reserved_answer_count for submission in all_submissions)
        reports = []
        for row in rows:
            config = SignupConfig(**row.terms)
            submissions = [submission for submission in all_submissions if submission.link_hash == row.token_sha256]
            taken_count = sum(submission.holds_place for submission in submissions)
            required_count = 0 if row.is_closed else max(0, config.places - taken_count) * config.quota
            shortfall = 0 if remaining_budget is None else reserved_count + required_count - remaining_budget
            reserved_count += required_count
            reports.append(
                SignupLinkReport(
                    id=get_link_id(row.token_sha256),
                    token=self._recover_token(row.token_sha256, row.token_salt),
                    config=config,
                    is_closed=row.is_closed,
                    taken_places=taken_count,
                    state_counts=Counter(submission.state for submission in submissions),
                    budget_shortfall=max(0, shortfall) if required_count else 0,
                )
            )
        return reports

    def get_link(self, link_id: str) -> SignupLink:
        """`link_id` is a `SignupLinkReport.id`."""
        with self._database.read() as connection:
            for row in connection.execute(self._select_active_links).all():
                if get_link_id(row.token_sha256) == link_id:
                    return self._read_link(connection, row.token_sha256)
        raise NotFoundError(f"this run has no crowd link with id {link_id!r}: see `freshrl crowd links`")

    def update_link(self, link_id: str, *, config: SignupConfig | None = None, is_closed: bool | None = None) -> None:
        """An argument that is None is left unchanged. A new quota applies to later submissions only."""
        link = self.get_link(link_id)
        if config and link._replace(config=config).parameters != link.parameters:
            raise RequestError(
                f"a link's parameters ({' '.join(link.parameters)}) identify its participants, "
                "so they cannot be changed: make another link"
            )
        columns = {"terms": config and config.model_dump(), "is_closed": is_closed}
        if columns := {name: value for name, value in columns.items() if value is not None}:
            with self._database.write() as connection:
                connection.execute(entrances.update().filter_by(token_sha256=link.token_hash), columns)

    def preview_admission(self, link: SignupLink, url_parameters: Mapping[str, str]) -> AdmissionResponse:
        """What `register_participant` would decide. It stores nothing, so it may precede consent."""
        name, parameters = _parse_parameters(link, url_parameters)
        with self._database.read() as connection:
            link = self._read_link(connection, link.token_hash)
            labeler_id = connection.scalar(sa.select(labelers.c.id).filter_by(run=self._run, name=name, role="person"))
            labeler = read_labeler(connection, labeler_id) if labeler_id else None
            reason, _, is_returning = decide_admission(connection, self._run, link, labeler, parameters)
        exit_message = build_exit_message(reason, link.config) if reason else None
        return AdmissionResponse(exit=exit_message, is_returning=is_returning)

    def register_participant(self, link: SignupLink, url_parameters: Mapping[str, str]) -> str:
        """Return a token for a person who has consented. The same id gives the same labeler in every study."""
        name, parameters = _parse_parameters(link, url_parameters)
        with self._database.write() as connection:
            link = self._read_link(connection, link.token_hash, lock=True)
            labeler = lock_labeler(
                connection, self._labeler_repository.get_or_create_labeler(connection, name, "person")
            )
            admission = decide_admission(connection, self._run, link, labeler, parameters)
            if admission.exit_reason:
                raise (QuotaExceededError if admission.exit_reason == "full" else ForbiddenError)(admission.detail)
            if not admission.is_returning:
                start_submission(connection, labeler, link.token_hash, parameters, link.config.quota)
            return issue_token(connection, labeler.id)

    def _recover_token(self, token_hash: str, salt: str | None) -> str | None:
        """None if the link has no `salt`, or if its secret is missing or corrupt. The link itself still works."""
        if salt is None:
            return None
        try:
            token = derive_token(self._store.get(object_keys.format_link_secret_key(token_hash)), salt)
        except ObjectNotFoundError:
            return None
        return token if hash_token(token) == token_hash else None

    def _read_link(self, connection: sa.Connection, token_hash: str, *, lock: bool = False) -> SignupLink:
        query = self._select_active_links.filter_by(token_sha256=token_hash)
        if link := _find_link(connection, query.with_for_update() if lock else query):
            return link
        raise ForbiddenError("this link has been revoked")


def validate_gold_retained(connection: sa.Connection, run: str) -> None:
    """Call in a transaction that has removed gold. Raises if none is left while a sign-up link is active."""
    active_links = sa.select(sa.func.count()).select_from(entrances).filter_by(run=run, revoked_at=None)
    if not connection.scalar(_select_gold_answer(run)) and (link_count := connection.scalar(active_links)):
        raise RequestError(
            f"cannot remove all gold questions while crowd links are open ({link_count}): "
            "revoke them first, with `freshrl links revoke` or on the owner's page"
        )


def _find_link(connection: sa.Connection, query: sa.Executable) -> SignupLink | None:
    row = connection.execute(query).first()
    return SignupLink(row.token_sha256, SignupConfig(**row.terms), row.is_closed) if row else None


def _parse_parameters(link: SignupLink, url_parameters: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The participant's labeler name, and those of `url_parameters` that `link` requires."""
    if missing_names := [name for name in link.parameters if name not in url_parameters]:
        raise RequestError(f"the link lacks {', '.join(missing_names)}: expected as URL parameters")
    parameters = {name: url_parameters[name] for name in link.parameters}
    return f"{link.config.id_parameter}:{parameters[link.config.id_parameter]}", parameters


def _select_gold_answer(run: str) -> sa.Select[int]:
    return sa.select(answers.c.id).where(answers.c.run == run, gold.IS_GOLD).limit(1)

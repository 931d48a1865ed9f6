"""Submissions: one for each study that a participant has consented to. A labeler's latest one is current."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from freshrl.contracts.owner_api import SignupConfig, SubmissionState
from freshrl.labeling.labeler_rows import LabelerRow, list_labelers, update_labeler
from freshrl.labeling.labeler_status import SUSPENDED_STATUSES
from freshrl.labeling.tables import entrances, labelers, submissions

STUDY_PARAMETER = "STUDY_ID"
"""Distinguishes Prolific studies that share a sign-up link."""


class Submission(NamedTuple):
    """A row of `tables.submissions`, which documents the columns, with its labeler and its link's configuration."""

    id: int
    labeler: LabelerRow
    link_hash: str
    parameters: dict[str, str]
    consented_at: float
    initial_answer_count: int
    outcome: SubmissionState | None
    code: str | None
    final_answer_count: int | None
    final_seconds: float | None
    config: SignupConfig

    @property
    def is_current(self) -> bool:
        return self.final_answer_count is None

    @property
    def answer_count(self) -> int:
        if self.final_answer_count is not None:
            return self.final_answer_count
        return max(0, self.labeler.answered_count - self.initial_answer_count)

    @property
    def seconds(self) -> float:
        """The time from consent to the last answer."""
        if self.final_seconds is not None:
            return self.final_seconds
        return max(0, self.labeler.last_answered_at - self.consented_at)

    @property
    def state(self) -> SubmissionState:
        """A recorded outcome changes only to `completed`, so a later ban or resume does not cancel a payment."""
        labeler = self.labeler
        if self.is_current and labeler.has_filled_quota and labeler.status not in SUSPENDED_STATUSES:
            return "completed"
        if self.outcome:
            return self.outcome
        if labeler.status in SUSPENDED_STATUSES:
            return labeler.status
        idle_seconds = time.time() - self.consented_at - self.seconds
        return "abandoned" if idle_seconds > 60 * self.config.idle_minutes else "in_progress"

    @property
    def holds_place(self) -> bool:
        """True if the submission counts towards its link's `places`."""
        return self.state in ("completed", "in_progress")

    @property
    def reserved_answer_count(self) -> int:
        """The part of the run's budget that the participant is still expected to spend."""
        return (self.labeler.quota or 0) - self.labeler.answered_count if self.state == "in_progress" else 0


def list_submissions(connection: sa.Connection, run: str) -> list[Submission]:
    """Oldest first."""
    query = sa.select(submissions).join(labelers).where(labelers.c.run == run).order_by(submissions.c.id)
    rows = connection.execute(query).mappings().all()  # read first, so that every row's labeler and link exist
    labelers_by_id = {labeler.id: labeler for labeler in list_labelers(connection, run)}
    links = connection.execute(sa.select(*entrances.c["token_sha256", "terms"]).filter_by(run=run))
    configs = {token_hash: SignupConfig(**terms) for token_hash, terms in links}
    return [_build_submission(row, labelers_by_id[row["labeler"]], configs[row["link_hash"]]) for row in rows]


def list_labeler_submissions(connection: sa.Connection, labeler: LabelerRow) -> list[Submission]:
    """Oldest first."""
    query = sa.select(submissions, entrances.c.terms).join(entrances).where(submissions.c.labeler == labeler.id)
    rows = connection.execute(query.order_by(submissions.c.id)).mappings()
    return [_build_submission(row, labeler, SignupConfig(**row["terms"])) for row in rows]


def list_labeler_identities(connection: sa.Connection, run: str) -> list[LabelerRow]:
    """Every labeler, and again with the `signup_parameters` of each of its earlier submissions."""
    earlier_submissions = [submission for submission in list_submissions(connection, run) if not submission.is_current]
    earlier_identities = [row.labeler._replace(signup_parameters=row.parameters) for row in earlier_submissions]
    return list_labelers(connection, run) + earlier_identities


def start_submission(
    connection: sa.Connection, labeler: LabelerRow, link_hash: str, parameters: dict[str, str], quota: int
) -> None:
    """End the current submission of `labeler`, whose row must be locked, and start one of `quota` answers."""
    for previous in list_labeler_submissions(connection, labeler)[-1:]:
        totals = {"final_answer_count": previous.answer_count, "final_seconds": previous.seconds}
        connection.execute(submissions.update().filter_by(id=previous.id).values(outcome=previous.state, **totals))
    now = time.time()
    columns = {"labeler": labeler.id, "link_hash": link_hash, "parameters": parameters, "consented_at": now}
    connection.execute(submissions.insert().values(initial_answer_count=labeler.answered_count, **columns))
    update_labeler(
        connection,
        labeler.id,
        quota=labeler.answered_count + quota,
        signup_link_hash=link_hash,
        signup_parameters=parameters,
        consented_at=now,
    )


def record_outcome(
    connection: sa.Connection, submission: Submission, outcome: SubmissionState, code: str | None
) -> None:
    """Record what the participant is shown. Completion ends the quota, so a larger budget does not reopen the work."""
    if (outcome, code) == (submission.outcome, submission.code):
        return
    connection.execute(submissions.update().filter_by(id=submission.id).values(outcome=outcome, code=code))
    if outcome == "completed":
        update_labeler(connection, submission.labeler.id, quota=submission.labeler.answered_count)


def _build_submission(row: sa.RowMapping, labeler: LabelerRow, config: SignupConfig) -> Submission:
    columns = {column.name: row[column.name] for column in submissions.c}
    columns |= {"labeler": labeler, "config": config}
    return Submission(**columns)

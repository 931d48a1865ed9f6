"""Decides whether a person may start or continue a submission through a sign-up link."""

from typing import NamedTuple

import sqlalchemy as sa

from freshrl.contracts.exits import ExitReason
from freshrl.contracts.owner_api import SignupConfig
from freshrl.labeling.labeler_rows import LabelerRow, read_remaining_budget
from freshrl.labeling.labeler_status import SUSPENDED_STATUSES
from freshrl.labeling.submissions import STUDY_PARAMETER, list_labeler_submissions, list_submissions
from freshrl.labeling.tables import credentials


class SignupLink(NamedTuple):
    token_hash: str
    config: SignupConfig
    is_closed: bool = False

    @property
    def parameters(self) -> list[str]:
        """The names of the required URL parameters."""
        return [self.config.id_parameter, *self.config.other_parameters]


class Admission(NamedTuple):
    exit_reason: ExitReason | None = None
    """None if the person is admitted."""
    detail: str = ""
    """The error message of a refusal."""
    is_returning: bool = False
    """True if the person continues their current submission."""


def decide_admission(
    connection: sa.Connection, run: str, link: SignupLink, labeler: LabelerRow | None, parameters: dict[str, str]
) -> Admission:
    """`labeler` is the run's labeler with the participant's id, if there is one."""
    if labeler and (admission := _check_history(connection, link, labeler, parameters)):
        return admission
    if link.is_closed:
        return Admission("closed", "this link is closed to new participants")
    submissions = list_submissions(connection, run)
    remaining_budget = read_remaining_budget(connection, run)
    if remaining_budget is not None and remaining_budget <= sum(row.reserved_answer_count for row in submissions):
        return Admission("full", "no more answers are needed: the budget is exhausted or reserved")
    if sum(row.holds_place for row in submissions if row.link_hash == link.token_hash) >= link.config.places:
        return Admission("full", f"this link has reached its limit of {link.config.places} participants")
    return Admission()


def _check_history(
    connection: sa.Connection, link: SignupLink, labeler: LabelerRow, parameters: dict[str, str]
) -> Admission | None:
    """None if `labeler` may start a new submission."""
    if connection.scalar(sa.select(sa.func.count(credentials.c.revoked_at)).filter_by(labeler=labeler.id)):
        return Admission("ineligible", f"the link of {labeler.name} has been revoked")
    submissions = list_labeler_submissions(connection, labeler)
    for submission in submissions:
        has_same_study = submission.parameters.get(STUDY_PARAMETER) == parameters.get(STUDY_PARAMETER)
        if submission.link_hash != link.token_hash or not has_same_study:
            continue
        if submission.parameters == parameters and submission.is_current:
            return Admission(is_returning=True)
        # The id alone is not a credential: only the submission's own parameters show its code again.
        has_completed = submission.parameters == parameters and submission.outcome == "completed"
        return Admission("completed" if has_completed else "ineligible", f"{labeler.name} has already taken part")
    if labeler.status in SUSPENDED_STATUSES:
        return Admission("ineligible", f"{labeler.name} cannot start another study")
    if submissions and submissions[-1].state == "in_progress":
        return Admission("busy", f"{labeler.name} is still taking part through another link: open that link again")
    return None

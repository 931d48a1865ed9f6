"""Decides why a labeler's session has ended, and records the outcome that a participant is shown."""

from typing import NamedTuple

import sqlalchemy as sa

from freshrl.contracts.exits import ExitMessage, ExitReason
from freshrl.contracts.labeler_api import CompletionInfo
from freshrl.contracts.settings import CrowdSettings
from freshrl.labeling.exit_messages import build_exit_message, get_exit_code
from freshrl.labeling.labeler_rows import LabelerRow, lock_labeler, read_labeler
from freshrl.labeling.labeler_status import EXCLUDED_STATUSES, SUSPENDED_STATUSES, get_session_state
from freshrl.labeling.quality import gold
from freshrl.labeling.submissions import Submission, list_labeler_submissions, record_outcome
from freshrl.storage.database import Database


class ResolvedSession(NamedTuple):
    labeler: LabelerRow
    exit_message: ExitMessage | None
    """None while the session is open."""

    @property
    def completion(self) -> CompletionInfo | None:
        if self.exit_message and self.exit_message.reason == "completed" and self.labeler.signup_link_hash:
            return CompletionInfo(url=self.exit_message.url, code=self.exit_message.code)
        return None


def resolve_session(database: Database, labeler_id: int, settings: CrowdSettings) -> ResolvedSession:
    """Call only to show the result to the labeler: a code in it is recorded as issued."""
    with database.read() as connection:
        labeler = read_labeler(connection, labeler_id)
    if labeler.signup_link_hash is None or not _get_exit_reason(labeler):
        reason = _get_exit_reason(labeler)
        return ResolvedSession(labeler, build_exit_message(reason, None) if reason else None)
    with database.write() as connection:
        submission = list_labeler_submissions(connection, lock_labeler(connection, labeler_id))[-1]
        if get_session_state(submission.labeler) == "done" and submission.outcome != "completed":
            gold.grade_interrupted_tasks(connection, labeler_id, settings)
            submission = submission._replace(labeler=read_labeler(connection, labeler_id))
        exit_message = _settle_submission(connection, submission)
        return ResolvedSession(read_labeler(connection, labeler_id), exit_message)


def _get_exit_reason(labeler: LabelerRow) -> ExitReason | None:
    if labeler.erased_at:
        return "erased"
    if labeler.status in SUSPENDED_STATUSES:
        return labeler.status
    return "completed" if labeler.is_done else None


def _settle_submission(connection: sa.Connection, submission: Submission) -> ExitMessage | None:
    if (reason := _get_exit_reason(submission.labeler)) is None:
        return None
    # A code that was issued stays valid after a pause or a ban.
    if submission.outcome == "completed" or (submission.outcome, reason) == ("failed", "banned"):
        reason = "completed" if submission.outcome == "completed" else "failed"
    code = None
    if reason in ("completed", "failed"):
        code = get_exit_code(reason, submission.config) or (submission.code if submission.outcome == reason else None)
        record_outcome(connection, submission, reason, code)
    is_excluded = submission.labeler.status in EXCLUDED_STATUSES
    return build_exit_message(reason, submission.config, issued_code=code, is_excluded=is_excluded)

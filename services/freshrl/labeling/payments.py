"""What the owner owes for each submission, as a report, as lists for bulk approval and as CSV."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from freshrl.contracts.owner_api import ApprovalList, Payment, PaymentReport, SubmissionReport
from freshrl.labeling.label_files.formulas import escape_cell
from freshrl.labeling.links import get_link_id
from freshrl.labeling.submissions import STUDY_PARAMETER, Submission, list_submissions
from freshrl.storage.database import Database


def read_payment_report(database: Database, run: str) -> PaymentReport:
    with database.read() as connection:
        reports = [_build_submission_report(submission) for submission in list_submissions(connection, run)]
    ids_by_study: dict[str, list[str]] = defaultdict(list)
    for report in reports:
        if report.participant_id and report.payment == "approve":
            ids_by_study[report.study].append(escape_cell(report.participant_id))
    approvals = [ApprovalList(study=study, participant_ids=ids) for study, ids in ids_by_study.items()]
    return PaymentReport(submissions=reports, approvals=approvals)


def format_payments_csv(reports: Sequence[SubmissionReport]) -> str:
    """One row per submission, with a column for each URL parameter. No cell is a formula in a spreadsheet."""
    parameter_names = list(dict.fromkeys(name for report in reports for name in report.parameters))
    rows = [
        ["participant_id", *parameter_names, "link", "state", "payment", "code", "answers", "minutes", "consented_at"]
    ]
    rows += [
        [
            report.participant_id or "",
            *(report.parameters.get(name, "") for name in parameter_names),
            report.link_id,
            report.state,
            report.payment,
            report.code or "",
            str(report.answered),
            f"{report.minutes:.1f}",
            f"{report.consented_at:%Y-%m-%dT%H:%M:%SZ}",
        ]
        for report in reports
    ]
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(escape_cell, row) for row in rows)
    return output.getvalue()


def _decide_payment(submission: Submission) -> Payment:
    """Gold questions are hidden, so failing them does not cancel the payment."""
    if submission.state == "completed" or (submission.state == "failed" and submission.code):
        return "approve"
    return "partial" if submission.state in ("failed", "banned", "paused") else "none"


def _build_submission_report(submission: Submission) -> SubmissionReport:
    parameters, link_id = dict(submission.parameters), get_link_id(submission.link_hash)
    participant_id = parameters.pop(submission.config.id_parameter, None)
    return SubmissionReport(
        id=submission.id,
        participant_id=participant_id,
        parameters=parameters,
        link_id=link_id,
        study=parameters.get(STUDY_PARAMETER, link_id),
        state=submission.state,
        payment=_decide_payment(submission),
        code=submission.code,
        answered=submission.answer_count,
        minutes=submission.seconds / 60,
        consented_at=datetime.fromtimestamp(submission.consented_at, UTC),
    )

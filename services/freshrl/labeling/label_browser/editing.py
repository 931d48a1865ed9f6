"""Applies the owner's edit to a label."""

import time

from freshrl.contracts.label_browser_api import LabelValue
from freshrl.contracts.manifest import RunManifest
from freshrl.labeling.accounting import recount_answers
from freshrl.labeling.answer_validation import has_comparison, validate_answer
from freshrl.labeling.label_browser.search import read_label_row
from freshrl.labeling.label_files.history import AnswerValue, StoredAnswer, apply_edit
from freshrl.labeling.labeler_rows import lock_labeler
from freshrl.labeling.labeler_status import EXCLUDED_STATUSES
from freshrl.labeling.signup_links import validate_gold_retained
from freshrl.labeling.tables import answers
from freshrl.storage.database import Database


def edit_label(database: Database, manifest: RunManifest, label_id: int, new_value: LabelValue) -> None:
    """Idempotent. The label keeps its labeler and its comment, and the quota still counts it."""
    with database.write() as connection:
        lock_labeler(connection, read_label_row(connection, manifest.run, label_id).labeler)
        row = read_label_row(connection, manifest.run, label_id)  # it may have changed before the lock was taken
        stored, value = StoredAnswer.from_row(row), AnswerValue.from_row(new_value.answer)._replace(comment=row.comment)
        if (value, new_value.withdrawn) == (stored.value, stored.is_withdrawn):
            return
        validate_answer(
            manifest.env, row.actions, row.step, row.kind, value, is_comparison=has_comparison(row.questions)
        )
        columns = apply_edit(stored, value, time.time(), is_withdrawn=new_value.withdrawn).to_columns()
        columns["original_verdict"] = row.original_verdict or row.verdict
        # Publishing an excluded labeler's label would reinitialize the FNN. A resume publishes all of them.
        if row.standing not in EXCLUDED_STATUSES:
            columns["revision"] = None
        connection.execute(answers.update().filter_by(id=label_id), columns)
        if row.gold:
            validate_gold_retained(connection, manifest.run)
        recount_answers(connection, row.labeler)

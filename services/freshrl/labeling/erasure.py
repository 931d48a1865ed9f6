"""Erases a labeler who withdraws: removes the identifiers and comments, and takes the labels out of training.

Only the database holds names, ids and comments. Label revisions, the store and the bus refer to answers by number.
"""

import time
from collections import defaultdict

import sqlalchemy as sa

from freshrl.labeling.label_files.history import AnswerHistory
from freshrl.labeling.label_files.redaction import Redactor
from freshrl.labeling.labeler_rows import LabelerRow, update_labeler
from freshrl.labeling.labeler_status import apply_event
from freshrl.labeling.republishing import lock_outbox
from freshrl.labeling.submissions import STUDY_PARAMETER, list_labeler_submissions
from freshrl.labeling.tables import answers, labelers, submissions
from freshrl.storage.database import Database

MIN_NAME_LENGTH = 12
"""In other labelers' comments, an invited labeler's shorter name could be an ordinary word."""


def erase_labeler_rows(connection: sa.Connection, labeler: LabelerRow) -> None:
    """All labelers of the run must be locked. The pseudonym replaces the name, and the status stays `banned`."""
    identities = [labeler._replace(signup_parameters=None)]
    for submission in list_labeler_submissions(connection, labeler):
        erased_parameters = {name: value for name, value in submission.parameters.items() if name != STUDY_PARAMETER}
        identities.append(labeler._replace(signup_parameters=erased_parameters))
        kept_parameters = {name: value for name, value in submission.parameters.items() if name == STUDY_PARAMETER}
        update = submissions.update().filter_by(id=submission.id)
        connection.execute(update.values(parameters=kept_parameters, outcome="erased", code=None))
    apply_event(connection, labeler, "ban")  # the FNN trainer restarts from weights that were not trained on the labels
    lock_outbox(connection, labeler.run)
    erased_columns = {"withdrawn": True, "comment": None, "history": sa.null()}
    connection.execute(answers.update().filter_by(labeler=labeler.id).values(erased_columns))
    update_labeler(
        connection,
        labeler.id,
        name=labeler.pseudonym,
        signup_parameters=None,
        comment=None,
        label_count=0,
        unsure_count=0,
        erased_at=time.time(),
    )
    # Later exports do not know the ids, so everything that an export would redact is redacted here.
    names = [labeler.name] if len(labeler.name) >= MIN_NAME_LENGTH else []
    _redact_mentions(connection, labeler.run, Redactor(identities, names))


def read_erased_answer_times(connection: sa.Connection, run: str) -> dict[tuple[str, int, str], list[float]]:
    """The `answered_at` of erased labelers' answers, by clip, step and kind. They identify rows of earlier exports."""
    query = (
        sa.select(*answers.c["clip", "step", "kind", "answered_at"])
        .select_from(answers.join(labelers))
        .where(labelers.c.run == run, labelers.c.erased_at.is_not(None))
    )
    answer_times = defaultdict(list)
    for clip_id, step, kind, answered_at in connection.execute(query):
        answer_times[clip_id, step, kind].append(answered_at)
    return answer_times


def purge_deleted_content(database: Database) -> None:
    """SQLite keeps overwritten values in free pages and in its write-ahead log, until both are rewritten."""
    with database.read() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()


def _redact_mentions(connection: sa.Connection, run: str, redactor: Redactor) -> None:
    """Redact the comments of other labelers, and the earlier versions of those comments."""
    for table in labelers, answers:
        query = sa.select(*table.c["id", "comment"]).where(table.c.run == run, table.c.comment.is_not(None))
        for row_id, comment in connection.execute(query).all():
            if (redacted_comment := redactor.redact_comment(comment)) != comment:
                connection.execute(table.update().filter_by(id=row_id).values(comment=redacted_comment))
    history_query = sa.select(*answers.c["id", "history"]).where(answers.c.run == run, answers.c.history.is_not(None))
    for row_id, history_json in connection.execute(history_query).all():
        history = AnswerHistory.model_validate(history_json or {})
        if (redacted_history := history.map_comments(redactor.redact_comment)) != history:
            update = answers.update().filter_by(id=row_id)
            connection.execute(update.values(history=redacted_history.model_dump(mode="json")))

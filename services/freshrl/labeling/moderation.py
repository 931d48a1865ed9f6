"""The owner's commands (pause, ban, resume, erase, gold, budget) and the report on all labelers."""

from collections.abc import Sequence

import sqlalchemy as sa

from freshrl.contracts.owner_api import CrowdReport, LabelerReport, ModerationAction
from freshrl.labeling.erasure import erase_labeler_rows, purge_deleted_content
from freshrl.labeling.errors import NotFoundError, RequestError
from freshrl.labeling.labeler_rows import LabelerRow, list_labelers, lock_all_labelers, lock_labeler
from freshrl.labeling.labeler_status import EXCLUDED_STATUSES, apply_event, get_training_weight
from freshrl.labeling.quality import gold
from freshrl.labeling.signup_links import validate_gold_retained
from freshrl.labeling.tables import answers, budgets, labelers
from freshrl.storage.database import Database


class LabelerModeration:
    def __init__(self, database: Database, run: str) -> None:
        self._database, self._run = database, run

    def get_report(self) -> CrowdReport:
        gold_query = sa.select(sa.func.count()).where(answers.c.run == self._run, gold.IS_GOLD)
        training_query = (
            sa.select(sa.func.count())
            .select_from(answers.join(labelers))
            .where(answers.c.run == self._run, labelers.c.standing.not_in(EXCLUDED_STATUSES))
            .where(~answers.c.withdrawn, ~answers.c.checking, answers.c.verdict != "unsure")
        )
        with self._database.read() as connection:
            rows = list_labelers(connection, self._run)
            return CrowdReport(
                labelers=[_build_labeler_report(labeler) for labeler in rows],
                spent=sum(labeler.answered_count for labeler in rows if labeler.status != "owner"),
                training_labels=connection.scalars(training_query).one(),
                gold=connection.scalars(gold_query).one(),
                budget=connection.scalar(sa.select(budgets.c.total).filter_by(run=self._run)),
            )

    def find_labeler_ids(self, name: str) -> Sequence[int]:
        """`name` may also be a participant's platform id. A person and a teacher may share a name."""
        with self._database.read() as connection:
            rows = list_labelers(connection, self._run)
        if labeler_ids := [row.id for row in rows if row.name == name] or [
            row.id for row in rows if row.signup_link_hash and row.name.partition(":")[2] == name
        ]:
            return labeler_ids
        raise NotFoundError(f"this run has no labeler named {name!r}")

    def pause_labeler(self, labeler_id: int) -> None:
        """Stop leasing tasks to the labeler. The labels stay in training."""
        self.apply_action(labeler_id, "pause")

    def ban_labeler(self, labeler_id: int) -> None:
        """Reject the labeler's answers, and remove the labels from training."""
        self.apply_action(labeler_id, "ban")

    def resume_labeler(self, labeler_id: int) -> None:
        """Undo a pause, a ban or a failure. The labels return to training, and the labeler must qualify again."""
        self.apply_action(labeler_id, "resume")

    def apply_action(self, labeler_id: int, action: ModerationAction) -> None:
        with self._database.write() as connection:
            if (labeler := self._lock_target(connection, labeler_id, action)).erased_at:
                raise RequestError(f"cannot {action} labeler {labeler_id}: it has been erased")
            apply_event(connection, labeler, action)

    def erase_labeler(self, labeler_id: int) -> str:
        """Permanently remove the labeler's name, ids and comments, and ban it. Return its pseudonym. Idempotent."""
        with self._database.write() as connection:
            lock_all_labelers(connection, self._run)  # their comments may mention the id
            if not (labeler := self._lock_target(connection, labeler_id, "erase")).erased_at:
                erase_labeler_rows(connection, labeler)
        purge_deleted_content(self._database)
        return labeler.pseudonym

    def make_gold(self, max_count: int) -> int:
        """Replace the gold questions with up to `max_count` of the owner's labels, and return their number."""
        with self._database.write() as connection:
            gold_count = gold.select_gold(connection, self._run, max_count)
            validate_gold_retained(connection, self._run)
        return gold_count

    def set_budget(self, total: int | None) -> None:
        """Limit the answers of all labelers except the owner to `total`, existing ones included. None is unlimited."""
        answered_counts = (
            sa.select(labelers.c.answered)
            .where(labelers.c.run == self._run, labelers.c.standing != "owner")
            .order_by(labelers.c.id)
            .with_for_update(key_share=True)
        )
        with self._database.write() as connection:
            spent = sum(connection.scalars(answered_counts))
            connection.execute(budgets.delete().filter_by(run=self._run))
            if total is not None:
                connection.execute(budgets.insert().values(run=self._run, total=total, spent=spent))

    def _lock_target(self, connection: sa.Connection, labeler_id: int, verb: str) -> LabelerRow:
        if not connection.scalar(sa.select(labelers.c.id).filter_by(id=labeler_id, run=self._run)):
            raise NotFoundError(f"this run has no labeler with id {labeler_id}")
        if (labeler := lock_labeler(connection, labeler_id)).status == "owner":
            raise RequestError(f"cannot {verb} labeler {labeler_id}: the owner cannot be paused, banned or erased")
        return labeler


def _build_labeler_report(labeler: LabelerRow) -> LabelerReport:
    return LabelerReport(
        id=labeler.id,
        name=labeler.name,
        role=labeler.role,
        standing=labeler.status,
        answered=labeler.answered_count,
        labels=labeler.label_count,
        quota=labeler.quota,
        pace=60 * labeler.answered_count / labeler.labeling_seconds if labeler.labeling_seconds else None,
        agreement=labeler.agreement,
        gold_asked=labeler.gold_asked_count,
        gold_right=labeler.gold_correct_count,
        reliability=labeler.reliability,
        weight=get_training_weight(labeler.status, labeler.weight),
        comment=labeler.comment,
        visit=labeler.signup_parameters,
        is_erased=labeler.erased_at is not None,
    )

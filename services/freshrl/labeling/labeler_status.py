"""The labeler state machine. No other module writes a labeler's status, which is the column `labelers.standing`.

| Status     | Gets tasks | Labels are trained on |
|------------|------------|-----------------------|
| owner      | yes        | yes                   |
| qualifying | yes        | yes                   |
| active     | yes        | yes                   |
| paused     | no         | yes                   |
| failed     | no         | no                    |
| banned     | no         | no                    |
"""

import time
from typing import Final, Literal, NamedTuple

import sqlalchemy as sa

from freshrl.contracts.labeler_api import LabelerStatus, SessionState
from freshrl.labeling.errors import ForbiddenError
from freshrl.labeling.labeler_rows import UPDATE_LABELER, LabelerRow
from freshrl.labeling.republishing import republish_labels
from freshrl.labeling.tables import viewings
from freshrl.storage.direct_execution import execute_directly

type StatusEvent = Literal["qualify", "fail", "pause", "ban", "resume"]
"""Gold grading emits `qualify` and `fail`. The owner emits the others."""

EXCLUDED_STATUSES: Final = "failed", "banned"
"""Labels are excluded from training and from default exports."""
SUSPENDED_STATUSES: Final = "paused", "failed", "banned"
"""No tasks are leased."""


class Transition(NamedTuple):
    next_status: LabelerStatus
    republishes_labels: bool = False
    """The labels enter or leave training, so the FNN trainer must receive them again."""
    resets_gold: bool = False
    """Earlier gold tasks no longer count, and the next task is a gold task."""


TRANSITIONS: dict[tuple[LabelerStatus, StatusEvent], Transition] = {
    ("qualifying", "qualify"): Transition("active"),
    ("qualifying", "fail"): Transition("failed", republishes_labels=True),
    ("qualifying", "pause"): Transition("paused"),
    ("qualifying", "ban"): Transition("banned", republishes_labels=True),
    ("active", "fail"): Transition("failed", republishes_labels=True),
    ("active", "pause"): Transition("paused"),
    ("active", "ban"): Transition("banned", republishes_labels=True),
    ("paused", "ban"): Transition("banned", republishes_labels=True),
    ("paused", "resume"): Transition("qualifying", resets_gold=True),
    ("failed", "ban"): Transition("banned", republishes_labels=True),
    ("failed", "resume"): Transition("qualifying", republishes_labels=True, resets_gold=True),
    ("banned", "resume"): Transition("qualifying", republishes_labels=True, resets_gold=True),
}
"""An event has no effect on a status that it is not listed with. In particular, the owner's status never changes."""


def add_initial_status(insert: sa.Insert, *, is_owner: bool, imported_status: LabelerStatus | None = None) -> sa.Insert:
    """Add the status to an INSERT into `labelers`. A label file may request any status except `owner`."""
    if is_owner:
        return insert.values(standing="owner")
    return insert.values(standing="qualifying" if imported_status in (None, "owner") else imported_status)


def apply_event(connection: sa.Connection, labeler: LabelerRow, event: StatusEvent) -> LabelerStatus:
    """Perform the transition and its side effects, and return the resulting status. `labeler` must be locked."""
    if (transition := TRANSITIONS.get((labeler.status, event))) is None:
        return labeler.status
    gold_columns = {"forgiven_at": time.time(), "clips_before_check": 0} if transition.resets_gold else {}
    columns = {"labeler_id": labeler.id, "standing": transition.next_status, **gold_columns}
    execute_directly(connection, UPDATE_LABELER, columns)
    if transition.next_status == "banned":
        interrupt_gold_tasks(connection, labeler.id)
    if transition.republishes_labels:
        republish_labels(connection, labeler)
    return transition.next_status


def interrupt_gold_tasks(connection: sa.Connection, labeler_id: int) -> bool:
    """Call when the labeler's answers are refused, so that open gold questions do not count as skipped.

    Returns True if the labeler has an unfinished gold task.
    """
    update = viewings.update().filter_by(labeler=labeler_id, checking=True, finished=False)
    return connection.execute(update.values(interrupted=True)).rowcount > 0


def get_session_state(labeler: LabelerRow) -> SessionState:
    if labeler.status in SUSPENDED_STATUSES:
        return "paused"
    return "done" if labeler.is_done else "open"


def get_training_weight(status: LabelerStatus, weight: float) -> float:
    return 0 if status in EXCLUDED_STATUSES else weight


def validate_not_banned(status: LabelerStatus) -> None:
    if status == "banned":
        raise ForbiddenError("you have been removed from this study")

"""Gold questions: answers of the owner, against which the other labelers are graded.

A gold task is a clip with gold questions. To its labeler, it is indistinguishable from any other task.
"""

import math
import random
from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from freshrl.contracts.labels import ABSTENTIONS, OPPOSITE_VERDICTS
from freshrl.contracts.settings import CrowdSettings
from freshrl.labeling.errors import RequestError
from freshrl.labeling.labeler_rows import LabelerRow, lock_all_labelers, read_labeler, update_labeler
from freshrl.labeling.labeler_status import apply_event, interrupt_gold_tasks
from freshrl.labeling.quality.weight_limits import (
    UNQUALIFIED_WEIGHT,
    build_gold_condition,
    update_weight_limit,
    update_weight_limits,
)
from freshrl.labeling.republishing import lock_outbox
from freshrl.labeling.tables import answers, clips, labelers, viewings
from freshrl.storage.direct_execution import execute_directly, fetch_first

MIN_GOLD_COUNT = 20
QUALIFY_THRESHOLD, RETEST_THRESHOLD, FAIL_THRESHOLD = -4, -2, 5
"""For `guessing_log_odds`. A labeler who guesses qualifies with a probability of about e⁻⁴, and is still graded."""

IS_GOLD = build_gold_condition(answers)

_IS_RUN_GOLD = sa.and_(answers.c.run == sa.bindparam("run"), IS_GOLD)
_IS_OWN_VIEWING = viewings.c.labeler == sa.bindparam("labeler_id")
_SELECT_UNSEEN_CLIP = (
    sa.select(answers.c.clip)
    .where(_IS_RUN_GOLD)
    .where(answers.c.clip.not_in(sa.select(viewings.c.clip).where(_IS_OWN_VIEWING)))  # hashed once
    .order_by(sa.func.random())
    .limit(1)
)
_SELECT_UNSEEN_CLIP_FOR_TEACHER = _SELECT_UNSEEN_CLIP.where(clips.c.id == answers.c.clip, clips.c.has_sidecar)
_submitted = answers.alias()
_IS_SUBMITTED_ANSWER = sa.and_(
    *(_submitted.c[name] == answers.c[name] for name in ("clip", "step", "kind")),
    _submitted.c.labeler == viewings.c.labeler,
    ~_submitted.c.withdrawn,
)
_SELECT_GOLD_RESULTS = (
    sa.select(viewings.c.begun_at, answers.c.verdict, _submitted.c.verdict)
    .select_from(viewings.join(answers, answers.c.clip == viewings.c.clip))
    .outerjoin(_submitted, _IS_SUBMITTED_ANSWER)
    .where(_IS_OWN_VIEWING, viewings.c.checking, _IS_RUN_GOLD)
    .where(sa.case((viewings.c.interrupted, _submitted.c.id.is_not(None)), else_=viewings.c.finished))
    .order_by(viewings.c.begun_at, answers.c.id)
)


class ScreeningResult(NamedTuple):
    guessing_log_odds: float
    """The log-likelihood ratio of random guessing to answering with `pass_accuracy`."""
    has_qualified: bool
    has_failed: bool


def screen_answers(results: Iterable[bool | None], pass_accuracy: float) -> ScreeningResult:
    """Wald's sequential probability ratio test. A result is True for a correct answer.

    The statistic is clamped at `QUALIFY_THRESHOLD`, so early correct answers offset few later errors. None is a skipped
    or unsure answer, which adds the expected increment of a guess.
    """
    correct, incorrect = math.log(0.5 / pass_accuracy), math.log(0.5 / (1 - pass_accuracy))
    increments = {True: correct, False: incorrect, None: (correct + incorrect) / 2}
    log_odds, has_qualified = 0.0, False
    for result in results:
        log_odds = max(QUALIFY_THRESHOLD, log_odds + increments[result])
        has_qualified |= log_odds == QUALIFY_THRESHOLD
    return ScreeningResult(log_odds, has_qualified, log_odds >= FAIL_THRESHOLD)


def select_gold(connection: sa.Connection, run: str, max_count: int) -> int:
    """Make up to `max_count` of the owner's labels gold, as many good as bad of each kind. Return their number."""
    owner_answers = connection.execute(
        sa.select(*answers.c["id", "step", "kind", "verdict", "gold"], clips.c.questions)
        .select_from(answers.join(labelers).join(clips, answers.c.clip == clips.c.id))
        .where(labelers.c.run == run, labelers.c.standing == "owner", ~answers.c.withdrawn)
    ).all()
    # A question that the trainer did not ask would be recognizable as gold.
    candidates = [row for row in owner_answers if {"step": row.step, "kind": row.kind} in row.questions]
    # Current gold sorts first, so that past gold tasks still count.
    candidates.sort(key=lambda row: (not row.gold, random.random()))
    pairs: list[tuple[Any, Any]] = []
    for kind, verdicts in OPPOSITE_VERDICTS.items():
        good, bad = ([row for row in candidates if (row.kind, row.verdict) == (kind, name)] for name in verdicts)
        pairs += zip(good, bad, strict=False)
    pairs.sort(key=lambda pair: (not pair[0].gold, random.random()))
    selected = [{"answer_id": row.id} for pair in pairs[: max_count // 2] for row in pair]
    if max_count and len(selected) < MIN_GOLD_COUNT:
        raise RequestError(
            f"gold requires at least {MIN_GOLD_COUNT} of the owner's labels, half of them good and half bad, "
            f"but count={max_count} selects {len(selected)}"
        )
    lock_all_labelers(connection, run)
    lock_outbox(connection, run)
    connection.execute(answers.update().filter_by(run=run, gold=True).values(gold=False))
    if selected:
        connection.execute(answers.update().filter_by(id=sa.bindparam("answer_id")).values(gold=True), selected)
    update_weight_limits(connection, run)
    return len(selected)


def find_unseen_gold_clip(connection: sa.Connection, labeler: LabelerRow) -> str | None:
    """The id of a random gold clip that was never leased to `labeler`."""
    query = _SELECT_UNSEEN_CLIP_FOR_TEACHER if labeler.role == "teacher" else _SELECT_UNSEEN_CLIP
    row = fetch_first(connection, query, {"run": labeler.run, "labeler_id": labeler.id})
    return row.clip if row else None


def sample_gold_interval(settings: CrowdSettings) -> int:
    """The number of clips before the next gold task. It is geometric, so the last gold task does not predict it."""
    return 0 if settings.gold_share == 1 else int(random.expovariate(-math.log(1 - settings.gold_share)))


def grade_labeler(connection: sa.Connection, labeler: LabelerRow, settings: CrowdSettings) -> None:
    """Grade the past gold tasks of `labeler`, whose row must be locked, and update the status and weight limit.

    The next task is a gold task too if the labeler is still qualifying, or is above `RETEST_THRESHOLD`.
    """
    results = _read_gold_results(connection, labeler)
    recent_results = (is_correct for begun_at, is_correct in results if begun_at > labeler.gold_reset_at)
    screening = screen_answers(recent_results, settings.pass_accuracy)
    may_change_limit = labeler.status != "active" and (screening.has_qualified or labeler.weight > UNQUALIFIED_WEIGHT)
    if screening.has_qualified:
        labeler = labeler._replace(status=apply_event(connection, labeler, "qualify"))
    needs_retest = labeler.status == "qualifying" or screening.guessing_log_odds > RETEST_THRESHOLD
    update_labeler(
        connection,
        labeler.id,
        gold_asked_count=len(results),
        gold_correct_count=sum(is_correct is True for _, is_correct in results),
        clips_before_gold_task=0 if needs_retest else labeler.clips_before_gold_task,
    )
    if may_change_limit:
        update_weight_limit(connection, labeler.id)
    if screening.has_failed:
        apply_event(connection, labeler, "fail")


def grade_interrupted_tasks(connection: sa.Connection, labeler_id: int, settings: CrowdSettings) -> None:
    """Grade the answered questions of unfinished gold tasks, when the quota or the budget ends the labeler's work.

    The labeler's row must be locked.
    """
    if interrupt_gold_tasks(connection, labeler_id):
        grade_labeler(connection, read_labeler(connection, labeler_id), settings)


def _read_gold_results(connection: sa.Connection, labeler: LabelerRow) -> list[tuple[float, bool | None]]:
    """For each gold question, oldest first: its task's start time, and the result as `screen_answers` takes it."""
    rows = execute_directly(connection, _SELECT_GOLD_RESULTS, {"run": labeler.run, "labeler_id": labeler.id})
    return [
        (begun_at, None if verdict in (None, *ABSTENTIONS) else verdict == expected_verdict)
        for begun_at, expected_verdict, verdict in rows
    ]

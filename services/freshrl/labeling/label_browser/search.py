"""Finds, ranks and describes labels. Answers to gold tasks are excluded: they only grade their labeler."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import sqlalchemy as sa

from freshrl.contracts.label_beliefs import LabelBeliefs, LabelBeliefsHeader
from freshrl.contracts.label_browser_api import LabelAuthor, LabelQuery, LabelReport, OtherVerdict, PastLabelValue
from freshrl.contracts.labeler_api import Answer
from freshrl.contracts.labels import VERDICTS_BY_KIND
from freshrl.labeling.errors import NotFoundError
from freshrl.labeling.label_files.history import StoredAnswer
from freshrl.labeling.labeler_status import EXCLUDED_STATUSES
from freshrl.labeling.tables import answers, clips, labelers
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.database import Database
from freshrl.storage.object_store import ObjectStore

DISAGREEMENT_BELIEF = 0.5
"""The FNN disagrees with a label whose belief is lower."""

type LabelRow = sa.Row[*tuple[Any, ...]]
"""A row of `answers`, with its labeler's `name`, `role` and `standing`, and its clip's `actions` and `questions`."""

_IS_EDITED = answers.c.original_verdict.is_not(None)
# A label that the owner withdrew stays visible, so that it can be restored.
_IS_VISIBLE = ~answers.c.checking & (~answers.c.withdrawn | (_IS_EDITED & (labelers.c.standing != "banned")))
_IS_COUNTED = ~answers.c.checking & ~answers.c.withdrawn & labelers.c.standing.not_in(EXCLUDED_STATUSES)
_QUESTION_COLUMNS = answers.c["clip", "step", "kind"]
_SELECT_LABELS = (
    sa.select(answers, *labelers.c["name", "role", "standing"], *clips.c["actions", "questions"])
    .select_from(answers.join(labelers).join(clips, answers.c.clip == clips.c.id))
    .where(_IS_VISIBLE)
)


def read_label_row(connection: sa.Connection, run: str, label_id: int) -> LabelRow:
    if row := connection.execute(_SELECT_LABELS.where(answers.c.run == run, answers.c.id == label_id)).first():
        return row
    raise NotFoundError(f"this run has no label with id {label_id}")


class LabelSearch:
    def __init__(self, database: Database, store: ObjectStore, run: str) -> None:
        self._database, self._is_in_run = database, labelers.c.run == run
        self._series = ArtifactSeries(store, "beliefs", LabelBeliefsHeader)
        self._cached_beliefs = "", LabelBeliefs()

    def find_label_ids(self, query: LabelQuery) -> list[int]:
        """All matching ids in order, so that a client's pages do not shift while labels are added or edited.

        Labels that disagree with both the FNN and a labeler come first, then those that disagree with either. Within
        each group, the lowest belief comes first.
        """
        filters = query.model_dump(include={"kind", "labeler", "verdict"}, exclude_none=True)
        select = sa.select(answers.c.id, sa.func.coalesce(answers.c.revision, 0)).filter_by(**filters)
        select = select.join(labelers).where(
            self._is_in_run, _IS_VISIBLE, _IS_EDITED if query.only == "edited" else sa.true()
        )
        with self._database.read() as connection:
            rows = connection.execute(select).all()
            disputed_ids = connection.scalars(self._select_disputed_ids()).all()
        ids, revisions = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 2).T
        beliefs = np.nan_to_num(self._load_beliefs().select_labels(ids, revisions).belief, nan=DISAGREEMENT_BELIEF)
        disagreements = {"fnn": beliefs < DISAGREEMENT_BELIEF, "labelers": np.isin(ids, disputed_ids)}
        sort_keys = [-ids] if query.order == "newest" else [-ids, beliefs, -np.sum([*disagreements.values()], 0)]
        order = np.lexsort(sort_keys)
        if query.only in disagreements:
            order = order[disagreements[query.only][order]]
        label_ids: list[int] = ids[order].tolist()
        return label_ids

    def get_reports(self, label_ids: Sequence[int]) -> list[LabelReport]:
        """In the order of `label_ids`. Ids that match no label are omitted."""
        select_votes = sa.select(*_QUESTION_COLUMNS, *answers.c["id", "verdict"], labelers.c.name).join(labelers)
        with self._database.read() as connection:
            rows = connection.execute(_SELECT_LABELS.where(self._is_in_run, answers.c.id.in_(label_ids))).all()
            select_votes = select_votes.where(answers.c.clip.in_({row.clip for row in rows}), _IS_COUNTED)
            votes_by_question = defaultdict(list)
            for vote in connection.execute(select_votes.order_by(answers.c.id)):
                votes_by_question[vote.clip, vote.step, vote.kind].append(vote)
        ids, revisions = np.array([row.id for row in rows]), np.array([row.revision or 0 for row in rows])
        beliefs = self._load_beliefs().select_labels(ids, revisions).belief
        reports = {
            row.id: _build_report(row, belief, votes_by_question[row.clip, row.step, row.kind])
            for row, belief in zip(rows, beliefs.tolist(), strict=True)
        }
        return [reports[label_id] for label_id in label_ids if label_id in reports]

    def _select_disputed_ids(self) -> sa.Select[int]:
        is_vote = self._is_in_run & _IS_COUNTED & (answers.c.verdict != "unsure")
        disputed_questions = (
            sa.select(*_QUESTION_COLUMNS)
            .join(labelers)
            .where(is_vote)
            .group_by(*_QUESTION_COLUMNS)
            .having(sa.func.min(answers.c.verdict) != sa.func.max(answers.c.verdict))
            .subquery()
        )
        is_same_question = sa.and_(*(column == disputed_questions.c[column.name] for column in _QUESTION_COLUMNS))
        select = sa.select(answers.c.id).select_from(disputed_questions.join(answers, is_same_question))
        return select.where(~answers.c.withdrawn, answers.c.verdict != "unsure")

    def _load_beliefs(self) -> LabelBeliefs:
        if artifact := self._series.read_latest(after=self._cached_beliefs[0]):
            self._cached_beliefs = artifact.key, LabelBeliefs(**artifact.arrays)
        return self._cached_beliefs[1]


def _build_report(row: LabelRow, belief: float, votes: Sequence[LabelRow]) -> LabelReport:
    return LabelReport(
        id=row.id,
        step=row.step,
        kind=row.kind,
        verdicts=list(VERDICTS_BY_KIND[row.kind]),
        answer=Answer.model_validate(row, from_attributes=True),
        withdrawn=row.withdrawn,
        step_count=len(row.actions),
        action=row.actions[row.step],
        answered_at=row.answered_at,
        gold=row.gold,
        labeler=LabelAuthor.model_validate(row, from_attributes=True),
        belief=None if np.isnan(belief) else belief,
        others=[OtherVerdict(name=vote.name, verdict=vote.verdict) for vote in votes if vote.id != row.id],
        history=[
            PastLabelValue(answer=Answer(**value._asdict()), withdrawn=was_withdrawn, replaced_at=edited_at)
            for edited_at, value, was_withdrawn in StoredAnswer.from_row(row).history.edits
        ],
    )

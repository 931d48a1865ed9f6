"""Request and response bodies of the label browser's HTTP API."""

from typing import Annotated, Literal

from pydantic import Field

from freshrl.contracts.labeler_api import Answer, ApiModel, LabelerStatus, Role
from freshrl.contracts.labels import Verdict
from freshrl.contracts.messages import LabelKind

RowId = Annotated[int, Field(ge=0, lt=2**53)]


class LabelQuery(ApiModel):
    kind: LabelKind | None = None
    labeler: RowId | None = None
    verdict: Verdict | None = None
    only: Literal["fnn", "labelers", "edited"] | None = None
    """Only labels that disagree with the FNN, that disagree with another labeler, or that the owner has edited."""
    order: Literal["disagreement", "newest"] = "disagreement"


class LabelIdList(ApiModel):
    ids: list[int]


class LabelValue(ApiModel):
    answer: Answer
    withdrawn: bool = False


class PastLabelValue(LabelValue):
    replaced_at: float
    """Unix time of the owner's edit."""


class LabelAuthor(ApiModel):
    name: str
    role: Role
    standing: LabelerStatus


class OtherVerdict(ApiModel):
    name: str
    verdict: Verdict


class LabelReport(LabelValue):
    id: int
    step: int
    kind: LabelKind
    verdicts: list[Verdict]
    """Those that are valid for `kind`."""
    step_count: int
    """Of the clip."""
    action: int
    """The index of the action taken at `step`. 0 if actions are continuous."""
    answered_at: float
    gold: bool
    labeler: LabelAuthor
    belief: float | None
    """In [0, 1]. Below 0.5, the FNN predicts another verdict. None until it has evaluated the current value."""
    others: list[OtherVerdict]
    """Other labelers' answers to the same question."""
    history: list[PastLabelValue]
    """The values that the owner's edits replaced, oldest first."""


class LabelContext(ApiModel):
    """What a label's clip holds at the label's step, besides the picture."""

    text: str
    """The observation's text. Empty if it has none."""
    continuous_action: list[float] | None
    png: str | None
    """The picture, in Base64. None if the clip has no RGB frames."""

"""The label set, as the labeling service publishes it."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeFloat, NonNegativeInt, PositiveInt

from freshrl.contracts.messages import LabelKind
from freshrl.contracts.versioned import VersionedModel

Verdict = Literal["good", "bad", "unsure", "first", "second", "equal"]
VERDICTS_BY_KIND: dict[LabelKind, tuple[Verdict, ...]] = {
    "action": ("good", "bad", "unsure"),
    "state": ("good", "bad", "unsure"),
    "comparison": ("first", "second", "equal", "unsure"),
    "takeover": ("bad",),
    "demonstration": ("good",),
}
OPPOSITE_VERDICTS: dict[LabelKind, tuple[Verdict, Verdict]] = {
    "action": ("good", "bad"),
    "state": ("good", "bad"),
    "comparison": ("first", "second"),
}
"""Quality control compares only these between labelers. "equal" and "unsure" are abstentions."""
ABSTENTIONS = "unsure", "equal"


class Label(BaseModel):
    id: int
    clip: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    step: NonNegativeInt
    last_step: NonNegativeInt | None = None
    """If set, the verdict applies to every step from `step` to this one."""
    kind: LabelKind
    verdict: Verdict
    mask: list[NonNegativeFloat]
    """The bootstrap mask: the label's weight in each head of its kind. Sampled once, when the label is created."""
    weight: NonNegativeFloat
    """0 withdraws the label."""
    better: NonNegativeInt | None = None
    """For a bad action: the index of the action that should have been taken."""
    better_vector: list[FiniteFloat] | None = None
    """The same for a continuous action, in the environment's units."""
    banned: bool = False
    """True if the labeler is banned or failed. The FNN must then restart from weights not trained on this label."""


class LabelRevision(VersionedModel):
    """Labels that are new or changed. For each id the highest revision wins, so the arrival order does not matter."""

    number: PositiveInt
    labels: list[Label]
    snapshot: bool = False
    """If true, supersedes all earlier revisions: labels that it lacks are withdrawn, and the FNN is reinitialized."""

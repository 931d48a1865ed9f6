"""Headers of the versioned artifacts in a run's store: weights, the feedback buffer and previews."""

from statistics import fmean

from pydantic import BaseModel

from freshrl.contracts.versioned import UpgradableModel, VersionedModel


class ValidationResult(BaseModel):
    scores: list[float]
    """Of the episodes that have a valid score."""
    stalled: int
    """Number of episodes without one, because they were truncated on a stall."""
    record: float | None = None
    """In `best/`: the highest mean score of an earlier policy without stalled episodes."""


class PolicyHeader(UpgradableModel):
    """Of `policy/`, `checkpoint/`, `best/` and `validations/`."""

    epoch: int
    """The writer's lease epoch."""
    version: int
    steps: int
    updates: int
    labels: int = 0
    """Number of labels in the FNN that was shaping rewards."""
    fnn_version: int = 0
    seconds: float = 0
    trust: float | None = None
    """For an advised agent with an FNN: the weight of feedback in its choice of actions."""
    loss: float | None = None
    """The mean training loss of the most recent updates."""
    searched: bool = False
    """The evaluator derived it from another policy. `epoch` and `version` are then the evaluator's."""
    validation: ValidationResult | None = None

    @property
    def score(self) -> float | None:
        """The mean validation score. None if an episode stalled, which a truncated score would hide."""
        return fmean(self.validation.scores) if self.validation and not self.validation.stalled else None


class EvaluationScore(VersionedModel):
    """Of `evaluations/`."""

    mean: float
    """Over the episodes that `freshrl evaluate` runs by default."""


class FeedbackBufferHeader(UpgradableModel):
    """Of `buffer/`, a cache of the labels with their preprocessed states. Format 1 is rebuilt from the clips."""

    revision: int
    """It includes every label revision up to this one."""
    bans: list[int] = []
    """The included revisions that require fresh FNN weights."""


class FnnHeader(UpgradableModel):
    version: int
    revision: int
    """The network was trained on every label revision up to this one, except for `gaps`."""
    gaps: list[int] = []
    action_labels: int
    state_labels: int
    comparison_labels: int = 0
    bans: list[int] = []
    """The revisions that require fresh weights and preceded this network's initialization."""
    consolidated_labels: int = 0
    """The label count at the last consolidation."""
    held_out_labels: int = 0
    """Number of recent labels that the FNN was tested on before it was trained on them."""
    held_out_right: int = 0
    """Number of those that it predicted correctly."""
    loss: float | None = None
    """The mean training loss of its labels."""
    is_pretrained: bool = False
    """Its weights derive from those of another run."""

    @property
    def label_count(self) -> int:
        return self.action_labels + self.state_labels + self.comparison_labels


class StepPrediction(BaseModel):
    """The FNN's output for one step."""

    actions: list[float]
    """For each action, the probability that it is the best."""
    confidence: float
    """c_a"""
    action_shapes: bool
    """The action prediction passes the confidence gate, and so shapes the reward."""
    state_good: float
    state_shapes: bool


class PreviewHeader(VersionedModel):
    """Of `showcase/`: the start of a validation episode. Its RGB frames are a sprite sheet in the array `png`."""

    version: int
    steps: int
    columns: int
    """Of the sprite sheet."""
    frames_per_second: float = 15
    has_last_frame: bool = False
    """The episode's last frame follows the frames that have an entry in `actions`."""
    actions: list[int]
    beliefs: list[StepPrediction]
    """Empty while there is no FNN."""

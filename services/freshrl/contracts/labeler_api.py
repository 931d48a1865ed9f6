"""Request and response bodies of the labelers' HTTP API."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StringConstraints, field_validator, model_validator

from freshrl.contracts.exits import ExitMessage
from freshrl.contracts.labels import Verdict
from freshrl.contracts.messages import ClipDetails, Question
from freshrl.contracts.playback import DEFAULT_STEPS_PER_SECOND
from freshrl.contracts.settings import FeedbackType
from freshrl.contracts.space_spec import SpaceSpec

Role = Literal["person", "teacher"]
LabelerStatus = Literal["owner", "qualifying", "active", "paused", "failed", "banned"]
"""`freshrl.labeling.labeler_status` defines the meaning of each status, and the transitions."""
SessionState = Literal["open", "paused", "done"]

MAX_NAME_LENGTH, MAX_COMMENT_LENGTH = 200, 500
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00-\x1f]+$")
]
Comment = Annotated[str, Field(max_length=MAX_COMMENT_LENGTH, pattern=r"^[^\x00-\x1f]*$")]


class ApiModel(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class AnswerCounts(ApiModel):
    labels: int
    """The number of answers of any feedback type, except `unsure` ones."""
    unsure: int


class LabelerProgress(AnswerCounts):
    answered: int
    """The number of answers to asked questions, which a quota counts."""
    person_seconds: float = 0
    """The time spent: measured for a person, and modeled for a simulated teacher."""


class CompletionInfo(ApiModel):
    url: str | None
    code: str | None


class PublicExample(ApiModel):
    model_config = ConfigDict(from_attributes=True)

    action: str
    good: bool
    why: str


class PublicEnvSpec(ApiModel):
    """The allow-list of an environment's fields that the API sends. Its constructor arguments may hold secrets."""

    model_config = ConfigDict(from_attributes=True)

    name: str
    actions: list[str]
    """Names of the actions, by index, or of a continuous action's dimensions."""
    action_space: SpaceSpec | None = None
    """Maps the members of the action space to indices. None if an action is its own index."""
    bounds: list[tuple[float, float]] | None
    """For continuous actions: each dimension's lowest and highest value."""
    playfield: tuple[int, int, int, int] | None
    """Top, bottom, left and right of the image's region of interest."""
    steps_per_second: float
    """The playback rate of a clip at speed 1."""
    instructions: str
    examples: list[PublicExample]

    @field_validator("steps_per_second", mode="before")
    @classmethod
    def _apply_default_rate(cls, steps_per_second: float | None) -> float:
        return steps_per_second or DEFAULT_STEPS_PER_SECOND


class Session(ApiModel):
    name: str
    role: Role
    game: PublicEnvSpec
    feedback: list[FeedbackType]
    """The feedback types that the run asks for."""
    key: str
    """Identifies the labeler, and is the same for all of the labeler's tokens."""
    tally: LabelerProgress
    state: SessionState
    """`done` once the labeler's quota or the run's budget is exhausted."""
    quota: int | None
    completion: CompletionInfo | None
    """For the labeler's crowdsourcing platform. Set once `state` is `done`."""
    exit: ExitMessage | None = None
    """Why the labeler cannot continue, and the next step. None while `state` is `open`."""


class Answer(ApiModel):
    verdict: Verdict
    better: Annotated[int, Field(ge=0, le=10_000, strict=True)] | None = None
    """For a bad action: the index of the action that should have been taken."""
    better_vector: Annotated[list[FiniteFloat], Field(min_length=1, max_length=1000)] | None = None
    """The same for a continuous action, in the environment's units."""
    last_step: Annotated[int, Field(ge=0, le=100_000, strict=True)] | None = None
    """If set, the verdict applies to every step from the question's to this one."""
    comment: Comment | None = None

    @model_validator(mode="after")
    def _validate_better_action(self) -> Self:
        if self.better is not None and self.verdict != "bad":
            raise ValueError(f"better={self.better} requires verdict='bad', got verdict={self.verdict!r}")
        if self.better_vector is not None and self.verdict != "bad":
            raise ValueError(f"better_vector requires verdict='bad', got verdict={self.verdict!r}")
        return self


class Task(ApiModel):
    """A leased clip."""

    clip: str
    actions: list[int]
    questions: list[Question]
    """The questions that this labeler has not answered yet, in order."""
    answers: dict[str, Answer] = {}
    """This labeler's current answers on the clip, keyed by `STEP/KIND`."""
    details: ClipDetails | None = None
    """If it was requested, it is None only for a clip that cannot be read."""


class ValidationScore(ApiModel):
    """The result of one validation."""

    steps: int
    labels: int
    score: float | None
    """The mean return under the environment's own reward. None if the agent stalled."""


class ErrorResponse(ApiModel):
    detail: str


def format_link(base_url: str, token: str, page: Literal["label", "owner", "join"] = "label") -> str:
    """The token is in the path, so that the page's relative URLs include it."""
    return f"{base_url.rstrip('/')}/{page}/{token}/"

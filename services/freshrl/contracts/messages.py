"""The messages on the bus. Data stays in the object store, and a message holds only its key."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt

from freshrl.contracts.versioned import VersionedModel

QuestionKind = Literal["action", "state", "comparison"]
"""A comparison is of the two segments of one clip. Its `step` is 0."""
LabelKind = Literal[QuestionKind, "takeover", "demonstration"]
"""Nobody is asked for these two: the agent's action that a person overrode, and actions that a person took."""
ObjectKey = Annotated[str, Field(pattern=r"^[a-z]+/[0-9a-z-]+\.[a-z]+$", max_length=200)]


class QueueMessage(VersionedModel):
    """For one consumer. It is durable, and delivered at least once."""

    topic: ClassVar[str]


class Broadcast(VersionedModel):
    """For every listener. Only the newest matters, and its sender repeats it."""

    topic: ClassVar[str]


class ChunkReady(QueueMessage):
    """Actor to learner: a chunk of transitions."""

    topic = "trajectory"
    key: ObjectKey


class RecordingReady(QueueMessage):
    """Actor to FNN trainer: a segment of one episode, with its RGB frames."""

    topic = "footage"
    key: ObjectKey


class Question(BaseModel):
    step: NonNegativeInt
    kind: QuestionKind


class ClipDetails(BaseModel):
    """What a client needs, besides the sprite sheet, to show a clip."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    rendered_steps: list[int]
    """The steps that have an RGB frame. The clip's step count itself denotes the episode's last frame."""
    texts: list[str]
    """The observation's text at each step. Empty if it has none."""
    playfield: Annotated[Sequence[int], Field(min_length=4, max_length=4)] | None
    """Top, bottom, left and right of the region of interest, in pixels of this clip's RGB frames."""
    segments: list[Annotated[Sequence[int], Field(min_length=2, max_length=2)]] = []
    """For a comparison: the start and the exclusive stop of the two step ranges to compare."""
    continuous_actions: list[list[float]] = []
    """For continuous actions: the action taken at each step."""


class ClipTask(BaseModel):
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    actions: list[NonNegativeInt]
    """The action taken at each step of the clip."""
    questions: Annotated[list[Question], Field(min_length=1)]
    has_sidecar: bool
    """Privileged state is stored for the clip, so a simulated teacher can label it."""
    details: ClipDetails | None = None
    """Saves labeling a read of the stored clip. None if it is large, or if the clip is for a teacher."""


class LabelRequest(QueueMessage):
    """FNN trainer to labeling: clips to add to the task queue."""

    topic = "query"
    clips: list[ClipTask]


class LabelRevisionReady(QueueMessage):
    """Labeling to FNN trainer: a revision of the label set."""

    topic = "feedback"
    key: ObjectKey


class PolicyReady(Broadcast):
    """Learner to actors: the newest policy."""

    topic = "policy"
    key: ObjectKey


class FnnReady(Broadcast):
    """FNN trainer to learner and actors: the newest feedback network."""

    topic = "fnn"
    key: ObjectKey


class RecordingRequest(Broadcast):
    """FNN trainer to actors: record chunks with their RGB frames. It is broadcast only if it has `record_seconds`."""

    topic = "appetite"
    include_privileged_state: bool
    collect_now: bool = True
    """Grant a `RecordingCredit`, with which an actor collects and records one chunk without a `RolloutCredit`."""
    record_seconds: NonNegativeFloat = 0
    """Also record every chunk collected within this time, which yields complete episodes."""


class ChunkCost(BaseModel):
    steps: Annotated[float, Field(ge=0, le=1e9)]
    seconds: Annotated[float, Field(ge=0, le=1e9)]


class CreditOffer(Broadcast):
    offer_id: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    """Each actor answers a new id with one request."""


class CreditRequest(QueueMessage):
    actor_id: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    """Random, and new with each start of an actor."""
    offer_id: Annotated[str, Field(max_length=32)]
    """Of the latest offer that the actor has received."""
    used_count: NonNegativeInt
    """The credits of this kind that the actor has used."""
    cost: ChunkCost | None = None
    """Of the chunk that it has just collected."""


class Credit(Broadcast):
    """For one actor: its topic ends with a dot and the actor's id."""

    limit: NonNegativeInt
    """The actor collects chunks until its `used_count` reaches this."""


class RolloutOffer(CreditOffer):
    """Learner to actors and FNN trainer: the learner is running, and grants credits on request."""

    topic = "pace"
    trained_steps: NonNegativeInt
    """Environment steps that the learner's updates correspond to. Exploration anneals by them."""


class RolloutCreditRequest(CreditRequest):
    """Actor to learner: the actor is available."""

    topic = "rollout-request"


class RolloutCredit(Credit):
    """Learner to one actor, whose id follows the topic after a dot: collect chunks."""

    topic = "rollout-credit"


class RecordingOffer(CreditOffer):
    """FNN trainer to actors: the trainer is running, and grants credits on request."""

    topic = "recording-offer"


class RecordingCreditRequest(CreditRequest):
    """Actor to FNN trainer: the actor is available."""

    topic = "recording-request"


class RecordingCredit(Credit):
    """FNN trainer to one actor, whose id follows the topic after a dot: collect and record a chunk."""

    topic = "recording-credit"
    request: RecordingRequest


class ActorHeartbeat(Broadcast):
    """The actor that holds the evaluator lease, to labeling: an actor is running."""

    topic = "pulse"


class InteractiveActorOffer(Broadcast):
    """Interactive actor to labeling: it is free, and accepts a WebSocket at `url`."""

    topic = "interactive-actor"
    url: Annotated[str, Field(pattern=r"^ws://[0-9a-f.:\[\]]+$")]
    labeling_token: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", repr=False)]
    """The labeling service sends this, and the actor answers with `actor_token`."""
    actor_token: Annotated[str, Field(min_length=1, repr=False)]
    fnn_version: NonNegativeInt = 0
    """Of the FNN that the actor's policy was last trained with."""


class RevisionResendRequest(Broadcast):
    """FNN trainer to labeling: a revision of the label set is missing from the store, or corrupt."""

    topic = "gap"
    revision: Annotated[int, Field(gt=0, lt=2**31)]


class QueueRefillRequest(Broadcast):
    """Labeling to FNN trainer: the task queue is below its target size."""

    topic = "demand"
    question_count: NonNegativeInt
    """Number of questions to add."""
    last_clip_number: NonNegativeInt
    """Rises with each clip received, so the trainer can tell whether its last `LabelRequest` is counted."""
    needs_privileged_state: bool
    """A simulated teacher is among the labelers."""
    can_wait: bool = False
    """The queue holds enough questions to last until new recordings arrive."""


QUEUE_MESSAGES: tuple[type[QueueMessage], ...] = (
    ChunkReady,
    RecordingReady,
    LabelRequest,
    LabelRevisionReady,
    RolloutCreditRequest,
    RecordingCreditRequest,
)
BROADCASTS: tuple[type[Broadcast], ...] = (
    PolicyReady,
    FnnReady,
    RolloutOffer,
    RolloutCredit,
    RecordingOffer,
    RecordingCredit,
    RecordingRequest,
    ActorHeartbeat,
    InteractiveActorOffer,
    RevisionResendRequest,
    QueueRefillRequest,
)

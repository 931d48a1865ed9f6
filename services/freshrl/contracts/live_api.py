"""The WebSocket messages of live play, between a client, the labeling service and an interactive actor.

The client sets the pace: it sends a `LiveRequest` for each frame. Frames are binary messages, and all others are JSON.
"""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, NonNegativeFloat, NonNegativeInt, TypeAdapter

from freshrl.contracts.labeler_api import ApiModel, LabelerProgress
from freshrl.contracts.live_controls import ControlLayout

MIN_SPEED, MAX_SPEED = 0.125, 2
MAX_STEPS_PER_REQUEST = 64
MAX_REQUEST_BYTES, MAX_FRAME_BYTES = 64 << 10, 64 << 20
EPISODE_PAUSE_SECONDS = 1
"""The page shows an episode's last frame for this long."""
ACTOR_TOKEN_HEADER = "Freshrl-Actor-Token"

LiveAction = Annotated[int, Field(ge=0, strict=True)] | list[FiniteFloat]
"""A discrete action's index, or a continuous action in the environment's units."""
EndReason = Literal[
    "stopped",
    "idle",
    "replaced",
    "no_actor",
    "unavailable",
    "paused",
    "banned",
    "unqualified",
    "done",
    "unauthorized",
    "invalid",
]


class LiveStatus(ApiModel):
    controls: ControlLayout
    default_speed: float
    episode_pause_seconds: float = EPISODE_PAUSE_SECONDS
    fnn_version: int
    """Of the FNN that the live policy was last trained with. 0 if there is none."""


class LiveRequest(ApiModel):
    """`step` and `reset` are each answered with one frame. After an episode's end, `step` has no effect."""

    kind: Literal["step", "reset", "stop"] = "step"
    action: LiveAction | None = None
    """None lets the agent act."""
    step_count: Annotated[int, Field(ge=1, le=MAX_STEPS_PER_REQUEST)] = 1
    speed: Annotated[float, Field(ge=MIN_SPEED, le=MAX_SPEED)] = 1
    """The speed shown, from which a simulated teacher's time is computed."""


class FrameHeader(ApiModel):
    step: int
    score: float
    is_done: bool
    agent_action: LiveAction
    """The action that the agent would take next."""
    text: str


class LiveClip(ApiModel):
    """A stored clip, in which the labeler acted from `first_demonstrated_step` to the end."""

    id: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    actions: Annotated[list[NonNegativeInt], Field(min_length=1)]
    first_demonstrated_step: Literal[0, 1]
    """If 1, step 0 is the agent's last action before the labeler took control."""


class PlayReport(ApiModel):
    """Actor to labeling: the play since the previous report."""

    kind: Literal["report"] = "report"
    person_seconds: NonNegativeFloat
    clip: LiveClip | None


class PlaySaved(ApiModel):
    """Labeling to client: a `PlayReport` is durable."""

    kind: Literal["saved"] = "saved"
    progress: LabelerProgress
    demonstrated_step_count: int


class LiveEnd(ApiModel):
    """The last message of a connection."""

    kind: Literal["end"] = "end"
    reason: EndReason
    detail: str = ""


ACTOR_MESSAGE: TypeAdapter[PlayReport | LiveEnd] = TypeAdapter(PlayReport | LiveEnd)
LABELING_MESSAGE: TypeAdapter[PlaySaved | LiveEnd] = TypeAdapter(PlaySaved | LiveEnd)


def encode_frame(header: FrameHeader, payload: bytes) -> bytes:
    """`payload` is a PNG or JPEG image for a person, and a `StepSnapshot` for a simulated teacher."""
    return header.model_dump_json().encode() + b"\n" + payload


def decode_frame(message: bytes) -> tuple[FrameHeader, bytes]:
    header_json, _, payload = message.partition(b"\n")
    return FrameHeader.model_validate_json(header_json), payload

"""Stored formats of an actor's experience: chunks for the learner, and recordings and clips for labelers."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, Field

from freshrl.contracts.array_dict import IMAGE, VECTOR, ArrayDict
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.serialization import Array, deserialize_arrays, serialize_arrays
from freshrl.contracts.upgrades.experience import get_packed_dtype, upgrade_experience
from freshrl.contracts.versioned import UpgradableModel

NO_ACTION = -1
"""Pads the action history before an episode's first step."""


def to_action_indices(actions: Array) -> Array:
    """Actions [B] or [B, D] as labels refer to them. Continuous actions all map to 0."""
    return actions if actions.ndim == 1 else np.zeros(len(actions), np.int16)


class RecordHeader(UpgradableModel):
    def get_vector_size(self) -> int | None:
        """The environment's `vector_size`, if this header records it. Upgrading from format 1 needs it."""
        return None

    def get_packed_dtype(self) -> str:
        """The dtype in which format 1 packed a vector into this record's images."""
        return "<f4"


@dataclass(frozen=True)
class ArrayRecord[H: RecordHeader]:
    """A header, and the subclass's other fields. An `ArrayDict` field is stored as the arrays `FIELD/KEY`."""

    header_type: ClassVar[type[Any]]
    header: H

    def to_bytes(self) -> bytes:
        arrays: ArrayDict = {}
        for field in fields(self)[1:]:
            if isinstance(value := getattr(self, field.name), dict):
                arrays |= {f"{field.name}/{key}": array for key, array in value.items()}
            else:
                arrays[field.name] = value
        return serialize_arrays(self.header, arrays)

    @classmethod
    def from_bytes(cls, data: bytes, vector_size: int = 0) -> Self:
        """For a chunk or a recording, pass the environment's `vector_size`."""
        header, arrays = deserialize_arrays(cls.header_type, data)
        if header.format == 1:
            try:
                arrays = upgrade_experience(arrays, header.get_vector_size() or vector_size, header.get_packed_dtype())
            except (KeyError, IndexError, ValueError) as error:
                raise InvalidDataError(f"a stored {cls.__name__} is not valid in format 1: {error!r}") from error
            header = header.model_copy(update={"format": 2})
        values: dict[str, Any] = {}
        for name in sorted(arrays):
            field_name, _, key = name.partition("/")
            values[field_name] = values.get(field_name, {}) | {key: arrays[name]} if key else arrays[name]
        expected = {field.name: field.type is ArrayDict for field in fields(cls)[1:]}
        if {name: isinstance(value, dict) for name, value in values.items()} != expected:
            raise InvalidDataError(
                f"a stored {cls.__name__} has the arrays {sorted(arrays)}; expected {sorted(expected)}"
            )
        return cls(header, **values)


class EpisodeSummary(BaseModel):
    score: float
    """The sum of the environment's rewards."""
    steps: int
    guided: bool
    """The FNN selected the actions, or the agent at another trust level than its own. This is then not its score."""


class TrustTrial(BaseModel):
    """An episode, or a part of a long one, that an advised agent played at one trust level."""

    trust_level: int
    score: float
    steps: int
    label_count: int = 0
    """The labels that the FNN had been trained on when the trial began."""
    exploration_rate: float = 0
    has_valid_score: bool = True
    """False if it was truncated on a stall while it accrued costs."""


class SegmentOrigin(BaseModel):
    episode: str
    first_step: int


class ChunkHeader(RecordHeader):
    policy_version: int
    fnn_version: int
    episodes: list[EpisodeSummary]
    """The episodes that ended within the chunk."""
    trust_trials: list[TrustTrial] = []
    lost_life_rows: list[int] = []
    """The rows of the steps in which an Atari game's life counter fell."""
    origins: list[SegmentOrigin] = []
    """The position of each segment in its episode. Empty in chunks of version 0.1."""


@dataclass(frozen=True)
class Chunk(ArrayRecord[ChunkHeader]):
    """Concatenated segments of episodes, with one row for each frame.

    A segment starts with the earlier frames of its first state, and ends with the frame that its last step led to. Row
    i is a transition only if `is_transition[i]`, and its next state is then row i + 1. No frame stack or return can
    therefore span two episodes, chunks or actors.
    """

    header_type = ChunkHeader
    frames: ArrayDict
    past_actions: Array
    is_transition: Array
    action: Array
    """[rows], or [rows, dimensions] for continuous actions."""
    greedy: Array
    """The action before exploration."""
    epsilon: Array
    """The exploration rate: ε, or σ for continuous actions."""
    guided: Array
    reward: Array
    """The environment's reward, without shaping."""
    terminated: Array
    truncated: Array


class StepSnapshotHeader(RecordHeader):
    info: dict[str, Any] | None
    """None if no simulated teacher is in use. `ram` and `emulator` are then empty."""
    text: str = ""
    vector_size: int = Field(0, alias="numbers")
    packed_dtype: Literal["<f4", "<f8"] = Field("<f4", alias="feature_dtype")
    """Read only in format 1."""

    def get_vector_size(self) -> int:
        return self.vector_size

    def get_packed_dtype(self) -> str:
        return self.packed_dtype


@dataclass(frozen=True)
class StepSnapshot(ArrayRecord[StepSnapshotHeader]):
    """The environment immediately before one step. A simulated teacher receives it as `moment`."""

    header_type = StepSnapshotHeader
    raw_observation: ArrayDict
    picture: Array
    """The rendered RGB frame. It is empty only for steps that cannot be queried."""
    ram: Array
    emulator: Array

    @property
    def info(self) -> dict[str, Any]:
        return self.header.info or {}

    @property
    def text(self) -> str:
        """The observation's text, such as a mission. Empty if it has none."""
        return self.header.text

    @property
    def observation(self) -> Array:
        """The observed image, or the vector if there is no image."""
        return self.raw_observation[IMAGE if IMAGE in self.raw_observation else VECTOR]

    @property
    def parts(self) -> tuple[Array, Array]:
        """The image and the vector of an observation that has both. Otherwise `observation` and an empty vector."""
        has_both = self.raw_observation.keys() == {IMAGE, VECTOR}
        return self.observation, self.raw_observation[VECTOR] if has_both else np.empty(0, np.float32)


class RenderedStepsHeader(RecordHeader):
    rendered_steps: list[int] | None = None
    """The steps that have an RGB frame, in ascending order. The step count itself denotes the episode's last frame."""

    def get_rendered_steps(self, step_count: int) -> list[int]:
        """None stands for every step."""
        return list(range(step_count)) if self.rendered_steps is None else self.rendered_steps


class RecordingHeader(RenderedStepsHeader):
    episode: str
    score: float
    """The episode's score at the end of the recording."""
    starts_episode: bool
    ends_episode: bool
    is_terminated: bool = False
    """The episode ended in a terminal state, and not by a time limit or a stall."""
    has_privileged_state: bool = Field(alias="has_sidecar")
    chunk_fraction: float = 1
    """This recording's fraction of the steps that were recorded in its chunk."""


@dataclass(frozen=True)
class Recording(ArrayRecord[RecordingHeader]):
    """Consecutive steps of one episode. Each snapshot is serialized separately, so extracting a clip is cheap.

    If the episode's last frame was rendered, its snapshot follows those of the steps.
    """

    header_type = RecordingHeader
    frames: ArrayDict
    actions: Array
    snapshots: Array
    snapshot_ends: Array


class ClipHeader(RenderedStepsHeader):
    env: EnvSpec = Field(alias="game")
    earlier_actions: list[int]
    """The discrete actions taken immediately before the clip, oldest first."""
    texts: list[str] = []
    """The observation's text at each step. Empty if it has none."""
    segments: list[tuple[int, int]] = []
    """For a comparison: the start and the exclusive stop of two step ranges, which may be from different episodes.

    The steps between them are not shown. They complete the first states of the second range. A range is shorter than
    the other only if its episode terminated.
    """
    padding_steps: int = 0
    """This many steps after the first range precede the second's episode. They repeat its first observation."""

    def get_vector_size(self) -> int:
        return self.env.vector_size

    def get_packed_dtype(self) -> str:
        return get_packed_dtype(self.env.vector_offsets)


@dataclass(frozen=True)
class Clip(ArrayRecord[ClipHeader]):
    """The steps that labels refer to. It is permanent and unprocessed, so it outlives a change of crop or network."""

    header_type = ClipHeader
    earlier_observations: ArrayDict
    """Not shown to labelers. They complete the frame stacks of the first steps."""
    observations: ArrayDict
    rgb_frames: Array
    """One for each of `rendered_steps`."""
    actions: Array

    @property
    def rendered_steps(self) -> list[int]:
        return self.header.get_rendered_steps(len(self.actions))

    def expand_rgb_frames(self) -> Array:
        """One RGB frame for each step. A step that was not rendered repeats the previous frame."""
        return self.rgb_frames[np.searchsorted(self.rendered_steps, np.arange(len(self.actions)), "right") - 1]


class PrivilegedStateHeader(RecordHeader):
    steps: list[int]


@dataclass(frozen=True)
class PrivilegedState(ArrayRecord[PrivilegedStateHeader]):
    """The snapshots of a clip's queried steps. Only a simulated teacher may fetch it."""

    header_type = PrivilegedStateHeader
    snapshots: Array
    snapshot_ends: Array

"""An environment's identity, its observation and action spaces, and everything else that is specific to it."""

from typing import Annotated, Any

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from freshrl.contracts.array_dict import IMAGE, VECTOR
from freshrl.contracts.settings import Fraction
from freshrl.contracts.space_spec import SpaceSpec
from freshrl.contracts.upgrades.manifest import apply_upgrade, upgrade_env_spec

DEFAULT_TIMEOUT_SECONDS = 10

ObservationKeys = str | Annotated[list[str], Field(min_length=1)] | None


class InstructionExample(BaseModel):
    """A labeled step that labelers are shown with the instructions."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    after: list[tuple[str, Annotated[int, Field(ge=1, le=10_000)]]] = []
    """The actions that lead to the step from a reset with seed 0, each with its repeat count."""
    action: str
    good: bool
    why: str


def _validate_import_path(import_path: str) -> str:
    if ":" not in import_path:
        raise ValueError("expected module:attribute, such as gymnasium.wrappers:ClipReward")
    return import_path


class WrapperSpec(BaseModel):
    """A string is accepted as a table with only `id`."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    id: Annotated[str, AfterValidator(_validate_import_path)]
    """`module:attribute` of a wrapper class, or of a function from an environment to an environment."""
    arguments: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _expand_string(cls, value: Any) -> Any:
        return {"id": value} if isinstance(value, str) else value


class AtariOptions(BaseModel):
    """The `arguments` of an Atari game that freshrl applies itself. The defaults are the standard protocol."""

    model_config = ConfigDict(frozen=True)

    frameskip: PositiveInt = 4
    repeat_action_probability: Fraction = 0
    max_num_frames_per_episode: PositiveInt = 108_000
    max_episode_steps: PositiveInt | None = None


class EnvSpec(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    name: str
    env_id: str
    arguments: dict[str, JsonValue] = {}
    """For the environment's constructor."""
    wrappers: list[WrapperSpec] = []
    """Applied to the environment, innermost first. The other fields describe the result."""
    observation_space: SpaceSpec | None = None
    """None in a run from format 1, which detects fewer kinds of images and encodes text as Gymnasium does."""
    action_space: SpaceSpec | None = None
    """None in a run from format 1, and for an Atari game. Read `user_action_space`."""
    categories: list[PositiveInt] | None = None
    """The last axis of an observed integer array holds codes, with these numbers of values. They become one-hot."""
    observation: ObservationKeys = None
    """The entries of a Dict observation that are used. None selects all."""
    actions: list[str]
    """Names of the actions, by index, or of a continuous action's dimensions."""
    bounds: list[tuple[float, float]] | None = None
    """For continuous actions, each dimension's minimum and maximum."""
    image_size: tuple[int, int] | None = None
    """Height and width of the observation's image, if it has one."""
    image_channels: PositiveInt = 3
    """Of that image. 3 is RGB; depth, further cameras and stacked frames are additional channels."""
    is_grayscale: bool = False
    """The image is one channel, repeated to make it RGB."""
    vector_size: int = 0
    """Number of features in the rest of the observation."""
    vector_offsets: list[float] | None = None
    """Subtracted from the features before the cast to float32, which would erase small changes in large values."""
    object_rows: bool = False
    """The observation is a 2-D Box with a row for the agent, and then one for each other object, in any order."""
    time_limit: PositiveInt | None = None
    """The most steps in an episode, if the environment declares a limit."""
    rewards_survival: bool = False
    """Each of the first steps of a random episode had a positive reward. Probed only with a short `time_limit`."""
    steps_per_second: PositiveFloat | None = None
    """The rate at which agent steps play in real time, if the environment declares one."""
    atari: AtariOptions = AtariOptions()
    timeout_seconds: PositiveFloat = DEFAULT_TIMEOUT_SECONDS
    """A call into the environment is interrupted after at least this long."""
    truncate_on_stall: bool = False
    """Truncate an episode whose frames stop changing. Wrong where a good policy sees few distinct observations."""
    playfield: tuple[int, int, int, int] | None = None
    """Top, bottom, left and right of the relevant part of the image."""
    shown_region: tuple[int, int, int, int] | None = None
    """The part of the image that labelers see, if it is not `playfield`."""
    shift: tuple[int, int] = (0, 0)
    """Rows and columns by which an image can be translated without changing any label."""
    tiled: bool = False
    """The image is a grid of tiles, so nothing moves by a few pixels, and `fnn.shift` does not apply."""
    mirror: list[int] | None = None
    """For each action, its counterpart in a horizontally flipped image, if flipping changes no label."""
    keep_moving: bool = False
    """Penalize a step that leaves the frame unchanged."""
    instructions: str = "Mark an action or a state good if it helps the agent to score, and bad if it does not."
    examples: list[InstructionExample] = []

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        return apply_upgrade(upgrade_env_spec, stored, "the environment spec")

    @property
    def observation_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {IMAGE: (*self.image_size, self.image_channels)} if self.image_size else {}
        return shapes | ({VECTOR: (self.vector_size,)} if self.vector_size else {})

    @property
    def user_action_space(self) -> SpaceSpec:
        """A continuous action's bounds are in `bounds`."""
        if self.action_space:
            return self.action_space
        if self.bounds:
            return SpaceSpec(kind="Box", shape=(len(self.bounds),), dtype="float32")
        return SpaceSpec(kind="Discrete", ranges=[(0, len(self.actions))])

    @property
    def action_dtype(self) -> np.dtype[Any]:
        """Of one stored action."""
        return np.dtype((np.float32, (len(self.bounds),)) if self.bounds else np.int16)

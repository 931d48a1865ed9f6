"""The rate and the size at which clips, previews and videos are shown."""

import math

import cv2

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.serialization import Array

DEFAULT_STEPS_PER_SECOND = 15
MAX_FRAMES_PER_SECOND, REDUCED_FRAMES_PER_SECOND = 50, 30
MAX_FRAME_PIXELS = 300 * 300
LOOKAHEAD_SECONDS = 2
"""The labeler's page shows this much of what followed a question."""
MAX_FULL_SPEED_STEPS_PER_SECOND = 7.5
"""The labeler's page plays a faster environment at half speed by default."""


def get_steps_per_second(env: EnvSpec) -> float:
    return env.steps_per_second or DEFAULT_STEPS_PER_SECOND


def get_shown_steps_per_second(env: EnvSpec) -> float:
    """The playback rate on the labeler's page, at its default speed."""
    rate = get_steps_per_second(env)
    return rate / 2 if rate > MAX_FULL_SPEED_STEPS_PER_SECOND else rate


def count_steps(env: EnvSpec, seconds: float) -> int:
    """The number of steps that play in `seconds`, and at least 1."""
    return max(1, round(seconds * get_steps_per_second(env)))


def get_frame_interval(env: EnvSpec) -> int:
    """Steps per RGB frame: 1, unless the environment exceeds `MAX_FRAMES_PER_SECOND`."""
    rate = get_steps_per_second(env)
    return 1 if rate <= MAX_FRAMES_PER_SECOND else math.ceil(rate / REDUCED_FRAMES_PER_SECOND)


def downscale_frame(rgb_frame: Array, max_pixels: int = MAX_FRAME_PIXELS) -> Array:
    """Keeps the aspect ratio. A frame within `max_pixels` is returned unchanged."""
    height, width, _ = rgb_frame.shape
    if (scale := math.sqrt(max_pixels / (height * width))) >= 1:
        return rgb_frame
    size = max(1, int(width * scale)), max(1, int(height * scale))
    return cv2.resize(rgb_frame, size, interpolation=cv2.INTER_AREA)

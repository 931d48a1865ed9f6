"""Renders a label's steps as a still or an animated PNG."""

import base64
import math

import cv2
import numpy as np

from freshrl.contracts.experience import Clip
from freshrl.contracts.label_browser_api import LabelContext
from freshrl.contracts.playback import LOOKAHEAD_SECONDS, count_steps, get_shown_steps_per_second
from freshrl.contracts.serialization import Array

MAX_ANIMATION_FRAMES = 100
LAST_FRAME_MILLISECONDS = 700
SEPARATOR_FRACTION = 0.03
"""The width of the white bar between the segments of a comparison, relative to a frame's."""


def render_label(clip: Clip, step: int, last_step: int | None, *, is_animated: bool) -> LabelContext:
    """The segments of a comparison are side by side, and their still picture is of their last steps.

    The animation of a range shows that range. That of a single step continues for `LOOKAHEAD_SECONDS`.
    """
    header, png = clip.header, None
    if clip.rgb_frames.size:
        stop = min(len(clip.actions), last_step or step + count_steps(header.env, LOOKAHEAD_SECONDS)) + 1
        segments = header.segments or [(step, stop)]
        step_count = max(stop - start for start, stop in segments)
        if is_animated:
            png = _encode_animation(clip, segments, step_count)
        else:
            png = cv2.imencode(".png", _compose_frame(clip, segments, step_count if header.segments else 0))[1]
    return LabelContext(
        text=header.texts[step] if header.texts else "",
        continuous_action=clip.actions[step].tolist() if header.env.bounds and not header.segments else None,
        png=None if png is None else base64.b64encode(png.tobytes()).decode(),
    )


def _compose_frame(clip: Clip, segments: list[tuple[int, int]], offset: int) -> Array:
    """The BGR frames of the steps at `offset` in each segment. A step that was not rendered has the previous frame."""
    steps = [min(start + offset, stop - 1) for start, stop in segments]
    first, *others = clip.rgb_frames[(np.searchsorted(clip.rendered_steps, steps, "right") - 1).clip(0)]
    separator = np.full((first.shape[0], math.ceil(SEPARATOR_FRACTION * first.shape[1]), 3), 255, np.uint8)
    return cv2.cvtColor(np.hstack([first, separator, *others]) if others else first, cv2.COLOR_RGB2BGR)


def _encode_animation(clip: Clip, segments: list[tuple[int, int]], step_count: int) -> Array:
    stride = math.ceil(step_count / MAX_ANIMATION_FRAMES)
    frames = [_compose_frame(clip, segments, offset) for offset in range(0, step_count + stride - 1, stride)]
    milliseconds = round(1000 * stride / get_shown_steps_per_second(clip.header.env))
    animation = cv2.Animation()
    animation.frames = frames
    animation.durations = [milliseconds] * (len(frames) - 1) + [LAST_FRAME_MILLISECONDS]
    return cv2.imencodeanimation(".png", animation)[1]

"""The part of an RGB frame that labelers see."""

from math import ceil

from freshrl.contracts.env_spec import EnvSpec


def scale_shown_region(env: EnvSpec, frame_height: int, frame_width: int) -> tuple[int, int, int, int] | None:
    """Top, bottom, left and right, in pixels of a frame of that size. None if the whole frame is shown."""
    if not (region := env.shown_region or env.playfield) or not env.image_size:
        return None
    row_scale, column_scale = frame_height / env.image_size[0], frame_width / env.image_size[1]
    top, bottom, left, right = region
    return int(top * row_scale), ceil(bottom * row_scale), int(left * column_scale), ceil(right * column_scale)

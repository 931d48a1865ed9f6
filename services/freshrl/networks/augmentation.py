"""Random transformations of states that change no label, as far as the environment file allows them."""

from collections.abc import Sequence

import numpy as np

from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS, ArrayDict, count_rows
from freshrl.contracts.experience import NO_ACTION
from freshrl.contracts.serialization import Array
from freshrl.contracts.state_spec import StateSpec


def augment_batch(
    states: ArrayDict,
    actions: Sequence[Array],
    spec: StateSpec,
    rng: np.random.Generator,
    default_shift: int = 0,
    background: Array | None = None,
) -> tuple[ArrayDict, Sequence[Array]]:
    """Shift and mirror each state at random. Each array in `actions` has a row for each state, mirrored with it.

    `default_shift` is in pixels of a frame, and applies if the environment file sets no `shift`. Given a
    `background` [1, channels, H, W], half of the states then have only their foreground shifted, by a pixel less.
    """
    env, settings, max_shift = spec.env, spec.settings, (default_shift, default_shift)
    if any(env.shift):
        top, bottom, left, right = spec.crop_area
        max_shift = env.shift[0] * settings.size // (bottom - top), env.shift[1] * settings.size // (right - left)
    if settings.augment and any(max_shift) and IMAGE in states:
        images = shift_frames(states[IMAGE], max_shift, rng)
        if background is not None and not any(env.shift):
            images[::2] = shift_foreground(states[IMAGE][::2], background, default_shift - 1, rng)
        states = states | {IMAGE: images}
    if settings.augment and env.mirror:
        return mirror_states(states, actions, env.mirror, rng.random(count_rows(states)) < 0.5)
    return states, actions


def shift_frames(images: Array, max_shift: tuple[int, int], rng: np.random.Generator) -> Array:
    """Translate each stack of `images` [B, ..., H, W] by up to `max_shift` rows and columns, repeating its edges."""
    rows, columns = max_shift
    height, width = images.shape[-2:]
    padded = np.pad(images, [*[(0, 0)] * (images.ndim - 2), (rows, rows), (columns, columns)], mode="edge")
    corners = rng.integers([2 * rows + 1, 2 * columns + 1], size=(len(images), 2))
    return np.stack([stack[..., y : y + height, x : x + width] for stack, (y, x) in zip(padded, corners, strict=True)])


def shift_foreground(images: Array, background: Array, max_shift: int, rng: np.random.Generator) -> Array:
    """Moves objects together over a fixed background, which leaves only their relative positions informative."""
    background = background.reshape(images.shape[1:]).astype(np.int16)
    shifted: Array = background + shift_frames(images - background, (max_shift, max_shift), rng)
    return shifted.clip(0, 255).astype(np.uint8)


def mirror_states(
    states: ArrayDict, actions: Sequence[Array], counterparts: Sequence[int], is_mirrored: Array
) -> tuple[ArrayDict, list[Array]]:
    """Flip the states selected by `is_mirrored` [B] horizontally. In those, action a becomes `counterparts[a]`."""
    lookup = np.array([*counterparts, NO_ACTION])  # `NO_ACTION` is -1, and so indexes itself

    def mirror_actions(original: Array) -> Array:
        mirrored = original.copy()
        mirrored[is_mirrored] = lookup[original[is_mirrored]]
        return mirrored

    images = states[IMAGE].copy()
    images[is_mirrored] = images[is_mirrored, ..., ::-1]
    changes = {IMAGE: images, PAST_ACTIONS: mirror_actions(states[PAST_ACTIONS])}
    return states | changes, list(map(mirror_actions, actions))

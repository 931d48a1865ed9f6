"""Expands a label into the steps of its clip that it judges."""

from typing import NamedTuple

import numpy as np

from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.experience import Clip
from freshrl.contracts.labels import Label
from freshrl.contracts.serialization import Array
from freshrl.contracts.state_spec import StateSpec

VOTES = {"good": 1, "bad": -1, "unsure": 0}
SEGMENT_VOTES = {"first": (1, -1), "second": (-1, 1), "equal": (1, 1), "unsure": (0, 0)}
LIVE_STEP_SHARE = 0.25
"""A step of live play counts as this fraction of a label, because a person decides only a few times in a second."""


class LabeledSteps(NamedTuple):
    """Each field has one row for each step, or is one value for all."""

    steps: Array
    action: Array
    """The action that is judged: [steps], or [steps, dimensions] in the environment's units."""
    vote: Array | int
    """1 for good or preferred, -1 for bad or not preferred, and 0 for "not sure"."""
    share: Array | float = 1
    """The number of labels that a step counts as. Below 1, it was not judged on its own and may be mistimed."""
    segment: Array | int = 0
    """1 in the second segment of a comparison."""


def expand_label(label: Label, clip: Clip, spec: StateSpec) -> LabeledSteps:
    """Raises `InvalidDataError` if `label` does not fit `clip` or the run's actions."""
    if label.verdict not in (SEGMENT_VOTES if label.kind == "comparison" else VOTES):
        raise InvalidDataError(f"label {label.id} has verdict={label.verdict!r}, which kind={label.kind!r} cannot have")
    if label.kind == "comparison":
        return _expand_comparison(label, clip)
    steps = _list_steps(label, clip, label.step, 1 + (label.step if label.last_step is None else label.last_step))
    # A range of n steps counts as √n labels: its steps are correlated, and the verdict may not hold for each.
    share = LIVE_STEP_SHARE if label.kind in ("takeover", "demonstration") else len(steps) ** -0.5
    if (better_action := _get_better_action(label, spec)) is None:
        return LabeledSteps(steps, clip.actions[steps], VOTES[label.verdict], share)
    # The heads predict a single best action, so "good" for this one implies "bad" for the one taken.
    return LabeledSteps(steps, better_action[None].repeat(len(steps), 0), VOTES["good"], share)


def _expand_comparison(label: Label, clip: Clip) -> LabeledSteps:
    """Each segment counts as half a label."""
    if len(clip.header.segments) != 2:
        raise InvalidDataError(f"label {label.id} is a comparison, but clip {label.clip} has no two segments")
    segments = [_list_steps(label, clip, start, stop) for start, stop in clip.header.segments]
    steps, lengths = np.concatenate(segments), np.array(list(map(len, segments)))
    indices = np.repeat([0, 1], lengths)
    votes = np.array(SEGMENT_VOTES[label.verdict])
    return LabeledSteps(steps, clip.actions[steps], votes[indices], 0.5 / lengths[indices], indices)


def _list_steps(label: Label, clip: Clip, start: int, stop: int) -> Array:
    if not 0 <= start < stop <= len(clip.actions):
        raise InvalidDataError(
            f"label {label.id} has the steps {start} to {stop - 1}; clip {label.clip} has {len(clip.actions)} steps"
        )
    return np.arange(start, stop)


def _get_better_action(label: Label, spec: StateSpec) -> Array | None:
    action_count, bounds = spec.action_count, spec.env.bounds
    if label.better_vector is not None:
        if not bounds or len(label.better_vector) != action_count:
            raise InvalidDataError(f"label {label.id} has better_vector={label.better_vector}, which is not an action")
        clipped: Array = np.clip(label.better_vector, *np.transpose(bounds))
        return clipped
    if label.better is not None and (bounds or label.better >= action_count):
        expected = "better_vector" if bounds else f"below {action_count}"
        raise InvalidDataError(f"label {label.id} has better={label.better}; expected {expected}")
    return None if label.better is None else np.array(label.better)

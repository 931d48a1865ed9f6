"""A simulated teacher is a function from a `StepSnapshot` to an `Opinion`, plus a noise model."""

from collections.abc import Callable, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from freshrl.contracts.errors import FreshError
from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.labeler_api import PublicEnvSpec
from freshrl.contracts.settings import FeedbackType
from freshrl.contracts.space_spec import SpaceSpec
from freshrl.contracts.teacher import Opinion
from freshrl.teachers.noise_models import NoiseModel, keep_label

type TeacherFunction = Callable[[StepSnapshot], Opinion]
type Action = int | Sequence[float]
"""A discrete action's index, or a continuous action in the environment's units."""

GOOD_ACTION_TOLERANCE = 0.25
"""A continuous action is good if each dimension is within this fraction of its range of a best action."""


class TeacherSpec(NamedTuple):
    judge: TeacherFunction
    default_label_budget: int = 1000
    """The number of labels that the teacher gives without `--labels`."""
    noise_model: NoiseModel = keep_label
    feedback_types: Sequence[FeedbackType] = ("binary", "takeover")
    """A takeover needs `Opinion.best_action`, and a comparison needs `Opinion.utility`."""


def find_best_actions(opinion: Opinion, env: PublicEnvSpec) -> list[Action] | None:
    """The actions that `opinion` calls best, sorted. None if it has no opinion on actions."""
    indices = resolve_good_actions(opinion, env.actions, env.action_space)  # also validates a continuous action's size
    if not env.bounds or opinion.best_action is None:
        return None if indices is None else [*sorted(indices)]
    try:
        vectors = np.array([np.ravel(action) for action in _list_actions(opinion)], float).reshape(-1, len(env.bounds))
        return sorted(np.clip(np.asarray_chkfinite(vectors), *np.transpose(env.bounds)).tolist())
    except (TypeError, ValueError) as error:
        raise FreshError(
            f"a teacher returned best_action={opinion.best_action!r}; expected {len(env.bounds)} finite numbers"
        ) from error


def is_action_good(opinion: Opinion, action: Action, env: PublicEnvSpec) -> bool | None:
    """None if `opinion` has no opinion on actions."""
    if (best_actions := find_best_actions(opinion, env)) is None:
        return None
    tolerance = GOOD_ACTION_TOLERANCE * np.ptp(env.bounds, axis=1) if env.bounds else 0
    return any(np.all(np.abs(np.subtract(action, best_action)) <= tolerance) for best_action in best_actions)


def _list_actions(opinion: Opinion) -> list[Any]:
    return list(opinion.best_action) if isinstance(opinion.best_action, Set) else [opinion.best_action]


def resolve_good_actions(
    opinion: Opinion, action_names: Sequence[str], action_space: SpaceSpec | None = None
) -> set[int] | None:
    """The indices of the actions that `opinion` calls good. None if it has no opinion on discrete actions.

    `action_space` is `EnvSpec.action_space`.
    """
    space = action_space or SpaceSpec(kind="Discrete", ranges=[(0, len(action_names))])
    if isinstance(opinion, Opinion):
        if opinion.best_action is None:
            return None
        actions = _list_actions(opinion)
        if space.kind == "Box" and all(np.size(action) == len(action_names) for action in actions):
            return None
        indices = [_find_action_index(action, action_names, space) for action in actions]
        if None not in indices:
            return {index for index in indices if index is not None}
    raise FreshError(
        f"a teacher must return a freshrl.Opinion whose best_action is None, one of {action_names} "
        f"or a member of the action space, or a set of those, but it returned {opinion!r}"
    )


def _find_action_index(action: Any, action_names: Sequence[str], space: SpaceSpec) -> int | None:
    if not isinstance(action, str):
        return space.find_member_index(action)
    # The name of an unnamed action remains valid once the action is named.
    names = action_names if action in action_names else space.member_names
    return names.index(action) if action in names else None

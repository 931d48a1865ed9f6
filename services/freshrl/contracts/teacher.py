"""The return value of a simulated teacher, and the names of the models of its errors."""

from typing import Any, Literal, NamedTuple

LabelerModelName = Literal["exact", "realistic"]


class Opinion(NamedTuple):
    """A teacher's judgment of one step. A field that is None is answered as "not sure"."""

    best_action: Any = None
    """An action's name, a member of the action space, or a set of those if several actions are good."""
    good_state: bool | None = None
    utility: float | None = None
    """In a comparison, the teacher prefers the clip whose steps have the larger sum."""

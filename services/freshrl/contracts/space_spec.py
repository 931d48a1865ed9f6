"""A Gymnasium space as JSON, so that a run's spaces are known without its environment."""

from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict


class SpaceSpec(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    kind: Literal["Box", "Discrete", "MultiDiscrete", "MultiBinary", "Text", "Dict", "Tuple", "OneOf", "Other"]
    shape: tuple[int, ...] = ()
    dtype: str = "int64"
    low: float | None = None
    """Of a Box: the minimum of its lower bounds. None if it is unbounded."""
    high: float | None = None
    """Of a Box: the maximum of its upper bounds. None if it is unbounded."""
    ranges: list[tuple[int, int]] = []
    """Of a discrete space: `start` and `stop` of each element's values, in row-major order."""
    entries: list[tuple[str | int, SpaceSpec]] = []
    """Of a composite space: the key or index of each subspace, in order."""

    @cached_property
    def members(self) -> list[tuple[int, ...]]:
        """Of a discrete space, flattened and in lexicographic order. A network's action is an index of this list."""
        return list(product(*(range(start, stop) for start, stop in self.ranges)))

    @property
    def member_names(self) -> list[str]:
        """The default name of each of `members`, such as `2` or `0,1`."""
        return [",".join(map(str, member)) for member in self.members]

    def find_member_index(self, value: Any) -> int | None:
        """None if `value` is not a member of this discrete space."""
        try:
            array = np.asarray(value)
            is_valid_shape = array.shape in (self.shape, (len(self.ranges),))
            return self.members.index(tuple(array.ravel().tolist())) if is_valid_shape else None
        except ValueError:
            return None

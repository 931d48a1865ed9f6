"""Validates the learner's policy at other trust levels than its own, which it selected on exploratory episodes."""

from collections.abc import Callable
from itertools import cycle

import numpy as np

from freshrl.agents.advice import SELECTED_LEVEL_KEY, split_policy_weights
from freshrl.agents.trust import TOP_LEVEL, TRUST_LEVELS
from freshrl.contracts.artifacts import PolicyHeader
from freshrl.evaluation.jobs import Job
from freshrl.evaluation.model_selection import ModelSelector
from freshrl.storage.artifacts import Artifact


class TrustSearch:
    def __init__(self, selector: ModelSelector) -> None:
        self._selector, self._offsets = selector, cycle((-1, 1))
        self._top_level_fnn_version = 0
        """The version of the last FNN that was validated at the top level."""

    def validate_other_level(
        self, policy: Artifact[PolicyHeader], is_interrupted: Callable[[], bool], *, has_improved: bool = False
    ) -> Job[None]:
        """A new FNN gets the top level, so that the best policy is no worse than it.

        Otherwise an adjacent level is validated, unless `policy` has improved on the best one at its own level.
        """
        if not split_policy_weights(policy.arrays)[1]:
            return
        own_level, offset = int(policy.arrays[SELECTED_LEVEL_KEY]), next(self._offsets)
        level = own_level + offset if 0 <= own_level + offset <= TOP_LEVEL else own_level - offset
        is_fnn_new = policy.header.fnn_version != self._top_level_fnn_version
        self._top_level_fnn_version = policy.header.fnn_version
        if is_fnn_new and own_level != TOP_LEVEL:
            level = TOP_LEVEL
        elif has_improved:
            return
        header = policy.header.model_copy(update={"searched": True, "trust": TRUST_LEVELS[level]})
        arrays = policy.arrays | {SELECTED_LEVEL_KEY: np.array(level)}
        yield from self._selector.validate(Artifact(policy.key, header, arrays), is_interrupted)

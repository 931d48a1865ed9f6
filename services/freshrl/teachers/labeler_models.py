"""Models of how a labeler errs. They apply to any teacher and any feedback type."""

import math
from random import Random
from typing import Literal, NamedTuple

from freshrl.contracts.teacher import LabelerModelName


class LabelerModel(NamedTuple):
    """The defaults make no errors."""

    slip_probability: float = 0
    """Of an answer being inverted."""
    timing_error_probability: float = 0
    """Of a judgment, or of a change of key in a takeover, being one step early or late."""
    utility_temperature: float = 0
    """Of the Bradley-Terry noise on the summed utilities of two clips."""
    unsure_utility_gap: float = 0
    """A comparison whose summed utilities differ by less is answered "not sure"."""
    takeover_wrong_actions: int = 1
    """A takeover is triggered by this many consecutive wrong actions of the agent."""
    reaction_seconds: float = 0
    """From that trigger to the takeover, at the speed shown."""

    def sample_slip(self, rng: Random) -> bool:
        return rng.random() < self.slip_probability

    def sample_step_offset(self, rng: Random) -> int:
        """-1, 0 or 1."""
        return rng.choice((-1, 1)) if rng.random() < self.timing_error_probability else 0

    def sample_preference(self, utility_gap: float, rng: Random) -> Literal["first", "second", "equal", "unsure"]:
        """`utility_gap` is the first clip's summed utility minus the second's. Slips are not included."""
        if abs(utility_gap) < self.unsure_utility_gap:
            return "unsure"
        if self.utility_temperature:
            first_probability = (1 + math.tanh(utility_gap / self.utility_temperature / 2)) / 2  # logistic
            return "first" if rng.random() < first_probability else "second"
        return "first" if utility_gap > 0 else "second" if utility_gap < 0 else "equal"


LABELER_MODELS: dict[LabelerModelName, LabelerModel] = {
    "exact": LabelerModel(),
    "realistic": LabelerModel(
        slip_probability=0.07,  # Ibarz et al. 2018 measured 5% to 10% in people
        timing_error_probability=0.3,
        utility_temperature=1,  # B-Pref's stochastic teacher (Lee et al. 2021)
        unsure_utility_gap=0.5,
        takeover_wrong_actions=2,
        reaction_seconds=0.25,
    ),
}

"""An Acrobot teacher. It reads only the observation."""

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

NEGATIVE_TORQUE, POSITIVE_TORQUE = 0, 2


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """Add energy, by applying torque in the direction in which the second joint turns."""
    return Opinion(POSITIVE_TORQUE if snapshot.observation[-1] > 0 else NEGATIVE_TORQUE)

"""A Freeway teacher."""

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """Always cross, whatever the traffic."""
    return Opinion("UP")

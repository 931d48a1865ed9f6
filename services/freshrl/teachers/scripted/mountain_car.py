"""Teachers for discrete and continuous Mountain Car. They read only the observation."""

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

PUSH_LEFT, PUSH_RIGHT = 0, 2
GOOD_SPEED_THRESHOLD = 0.025


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """Push in the direction of the velocity. A state is good if the speed exceeds the threshold."""
    _, velocity = snapshot.observation.tolist()
    return Opinion(PUSH_RIGHT if velocity > 0 else PUSH_LEFT, abs(velocity) > GOOD_SPEED_THRESHOLD)


def judge_state(snapshot: StepSnapshot) -> Opinion:
    return Opinion(good_state=judge_step(snapshot).good_state)

"""CartPole teachers. They read only the observation."""

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

PUSH_LEFT, PUSH_RIGHT = 0, 1
GOOD_ANGLE = 0.05


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """A linear controller that balances the pole and centers the cart."""
    x, velocity, angle, angular_velocity = snapshot.observation.tolist()
    control = 0.02 * x + 0.1 * velocity + angle + 0.3 * angular_velocity
    return Opinion(PUSH_RIGHT if control > 0 else PUSH_LEFT, abs(angle) < GOOD_ANGLE, -5 * abs(angle) - abs(x) / 5)


def judge_step_suboptimally(snapshot: StepSnapshot) -> Opinion:
    """Push the way that the pole leans. Without damping, the oscillation grows until the pole falls."""
    angle = float(snapshot.observation[2])
    return Opinion(PUSH_RIGHT if angle > 0 else PUSH_LEFT, abs(angle) < GOOD_ANGLE)

"""LunarLander teachers. They read only the observation."""

import math

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

IDLE, LEFT_ENGINE, MAIN_ENGINE, RIGHT_ENGINE = range(4)
MAX_TILT, DEAD_BAND = 0.4, 0.1
GOOD_TILT, GOOD_OFFSET = 0.2, 0.3
UTILITY_SCALE = 0.2


def judge_step(snapshot: StepSnapshot) -> Opinion:
    return _steer_to_pad(snapshot, damping=2)


def judge_step_suboptimally(snapshot: StepSnapshot) -> Opinion:
    """The same controller, underdamped: it overshoots, and often lands too hard."""
    return _steer_to_pad(snapshot, damping=1)


def judge_continuous_step(snapshot: StepSnapshot) -> Opinion:
    """The main engine fires above 0, and a side engine beyond ±0.5."""
    thrust, torque = _compute_controls(snapshot, damping=2)
    action = tuple(min(max(value / DEAD_BAND, -1), 1) for value in (thrust - DEAD_BAND, -torque))
    return _judge_state(snapshot)._replace(best_action=action)


def _steer_to_pad(snapshot: StepSnapshot, damping: float) -> Opinion:
    thrust, torque = _compute_controls(snapshot, damping)
    if thrust > max(abs(torque), DEAD_BAND):
        action = MAIN_ENGINE
    else:
        action = LEFT_ENGINE if torque > DEAD_BAND else RIGHT_ENGINE if torque < -DEAD_BAND else IDLE
    return _judge_state(snapshot)._replace(best_action=action)


def _compute_controls(snapshot: StepSnapshot, damping: float) -> tuple[float, float]:
    """Thrust and torque by PD control: tilt towards the pad, and stay above a funnel that is centered on it."""
    x, y, x_velocity, y_velocity, angle, angular_velocity, *leg_contacts = snapshot.observation.tolist()
    target_angle = min(max(x / 2 + damping * x_velocity / 2, -MAX_TILT), MAX_TILT)
    torque = 0 if any(leg_contacts) else target_angle - angle - damping * angular_velocity
    thrust = -y_velocity if any(leg_contacts) else abs(x) / 2 - y - damping * y_velocity / 2
    return thrust, torque


def _judge_state(snapshot: StepSnapshot) -> Opinion:
    """The utility is highest when the lander rests upright on the pad."""
    x, y, x_velocity, y_velocity, angle, _, *leg_contacts = snapshot.observation.tolist()
    cost = math.hypot(x, y) + math.hypot(x_velocity, y_velocity) + abs(angle) - sum(leg_contacts) / 10
    return Opinion(good_state=abs(angle) < GOOD_TILT and abs(x) < GOOD_OFFSET, utility=-UTILITY_SCALE * cost)

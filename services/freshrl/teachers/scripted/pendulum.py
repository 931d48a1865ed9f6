"""A Pendulum teacher. It reads only the observation."""

import math

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

GRAVITY_ACCELERATION = 15
"""The angular acceleration of the horizontal pendulum."""
MAX_TORQUE = 2
BALANCE_ANGLE, GOOD_SPEED = 0.6, 3


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """Drive the energy to that of the upright position, and balance by PD control within `BALANCE_ANGLE` of it."""
    cosine, sine, velocity = snapshot.observation.tolist()
    angle = math.atan2(sine, cosine)
    if is_near_top := abs(angle) < BALANCE_ANGLE:
        torque = -10 * angle - 2 * velocity
    else:
        missing_energy = GRAVITY_ACCELERATION * (1 - cosine) - velocity**2 / 2
        torque = missing_energy * math.copysign(1, velocity)
    return Opinion(
        best_action=(min(max(torque, -MAX_TORQUE), MAX_TORQUE),),
        good_state=is_near_top and abs(velocity) < GOOD_SPEED,
        utility=-abs(angle) / 2 - velocity**2 / 100,
    )

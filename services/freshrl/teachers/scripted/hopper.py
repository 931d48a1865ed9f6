"""A Hopper teacher. It reads the torso's height, tilt and forward speed, and has no opinion on actions."""

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

HEIGHT_INDEX, TILT_INDEX, SPEED_INDEX = 0, 1, 5
FALLEN_HEIGHT, SAFE_HEIGHT, FALLEN_TILT = 0.7, 1.0, 0.2
GOOD_SPEED, GOOD_FALL_RISK = 0.5, 0.3
FALL_PENALTY = 4
UTILITY_SCALE = 0.05
"""A second has 125 steps. At this scale, 16 cm of distance add 1 to a clip's utility."""


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """Prefer being upright and moving forward, unless the torso is about to fall."""
    height, tilt, speed = snapshot.observation[[HEIGHT_INDEX, TILT_INDEX, SPEED_INDEX]].tolist()
    crouch = max(0, SAFE_HEIGHT - height) / (SAFE_HEIGHT - FALLEN_HEIGHT)
    fall_risk = min(1, max(abs(tilt) / FALLEN_TILT, crouch)) ** 4
    return Opinion(
        good_state=speed > GOOD_SPEED and fall_risk < GOOD_FALL_RISK,
        utility=UTILITY_SCALE * (1 + speed - FALL_PENALTY * fall_risk),
    )

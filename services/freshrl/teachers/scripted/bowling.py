"""Bowling teachers. They read the emulator's RAM."""

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

PHASE_ADDRESS, BALL_X_ADDRESS, BOWLER_Y_ADDRESS, BALL_Y_ADDRESS = 13, 30, 40, 41
AIMING_PHASE, ROLLING_PHASE, RETURNING_PHASE = 0, 5, 6
HEAD_PIN_X = 124
MAX_THROW_Y = 19
PIN_REGION = (slice(115, 165), slice(118, 140))
FULL_RACK_PIXEL_COUNT = 80
CURVE_START_X, CURVE_SLOPE = 56, 4
"""A good throw ends on the diagonal x = CURVE_START_X + CURVE_SLOPE * y."""
UTILITY_PER_ROW = 0.1


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """Curve the ball up along one diagonal into the pins.

    Whether that strikes depends on an emulator counter that is not on screen. A throw from y=13 preserves the
    counter's phase, so one strike leads to the next; after a miss, a second throw from y=8 shifts it.
    """
    return _judge_throw(snapshot, target_y=13 if _measure_standing_pins(snapshot) >= 1 else 8)


def judge_step_suboptimally(snapshot: StepSnapshot) -> Opinion:
    """Throw both balls from the same y, which is too low."""
    return _judge_throw(snapshot, target_y=11)


def _measure_standing_pins(snapshot: StepSnapshot) -> float:
    """As a fraction of a full rack."""
    return min(1, int((snapshot.picture[PIN_REGION][..., 0] < 100).sum()) / FULL_RACK_PIXEL_COUNT)


def _judge_throw(snapshot: StepSnapshot, target_y: int) -> Opinion:
    """The utility falls with the distance from the ideal path, and rises with a throw and with the fallen pins."""
    phase, ball_x, bowler_y, ball_y = (
        int(snapshot.ram[address]) for address in (PHASE_ADDRESS, BALL_X_ADDRESS, BOWLER_Y_ADDRESS, BALL_Y_ADDRESS)
    )
    stance_utility = -UTILITY_PER_ROW * abs(bowler_y - target_y)
    if phase == AIMING_PHASE:
        action = "UP" if bowler_y < target_y else "FIRE" if bowler_y <= MAX_THROW_Y else "DOWN"
        return Opinion(action, bowler_y <= target_y + 1, stance_utility - 1)
    if phase < ROLLING_PHASE:
        return Opinion(utility=stance_utility)
    if phase == ROLLING_PHASE and ball_x <= HEAD_PIN_X:
        path_utility = -UTILITY_PER_ROW * abs(ball_y - max(target_y, (ball_x - CURVE_START_X) / CURVE_SLOPE))
        if ball_x >= CURVE_START_X + CURVE_SLOPE * bowler_y:
            return Opinion("UP", utility=path_utility)
        return Opinion("NOOP", ball_y == bowler_y and 8 <= bowler_y <= 14, path_utility)
    pin_utility = -_measure_standing_pins(snapshot)
    if phase == RETURNING_PHASE:  # any other action just as the ball returns would move the bowler or throw
        return Opinion("NOOP", utility=pin_utility)
    return Opinion(utility=pin_utility)

"""A Pong teacher. It reads the emulator's RAM."""

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

PADDLE_Y_ADDRESS, BALL_Y_ADDRESS = 51, 54
PADDLE_HALF_HEIGHT, DEAD_BAND = 10, 8


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """Track the ball's y with the paddle. RIGHT moves the paddle up."""
    if not (ball_y := int(snapshot.ram[BALL_Y_ADDRESS])):
        return Opinion("NOOP")
    offset = ball_y - int(snapshot.ram[PADDLE_Y_ADDRESS]) - PADDLE_HALF_HEIGHT
    if abs(offset) <= DEAD_BAND:
        return Opinion("NOOP", good_state=True)
    return Opinion("LEFT" if offset > 0 else "RIGHT", good_state=False)

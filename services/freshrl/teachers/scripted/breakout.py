"""A Breakout teacher. It reads the emulator's RAM."""

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

PADDLE_X_ADDRESS, BALL_X_ADDRESS, BALL_Y_ADDRESS = 72, 99, 101
PADDLE_CENTER_OFFSET, DEAD_BAND = 8, 6


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """Serve, and then track the ball's x with the paddle."""
    if not snapshot.ram[BALL_Y_ADDRESS]:
        return Opinion("FIRE")
    offset = int(snapshot.ram[BALL_X_ADDRESS]) - int(snapshot.ram[PADDLE_X_ADDRESS]) - PADDLE_CENTER_OFFSET
    if abs(offset) <= DEAD_BAND:
        return Opinion({"NOOP", "FIRE"}, good_state=True)
    return Opinion("RIGHT" if offset > 0 else "LEFT", good_state=False)

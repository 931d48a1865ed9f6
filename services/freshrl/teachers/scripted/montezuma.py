"""A teacher for the route to the first key of Montezuma's Revenge. It reads the player's position from RAM."""

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

ROOM_ADDRESS, PLAYER_X_ADDRESS, PLAYER_Y_ADDRESS = 3, 42, 43
DYING_ADDRESS, FIRE_HELD_ADDRESS, KEYS_ADDRESS = 55, 56, 65
FIRST_ROOM = 1
TOP_Y, LEDGE_Y, FLOOR_Y = 235, 192, 148
LEFT_LADDER_X, MIDDLE_LADDER_X, ROPE_X, RIGHT_LADDER_X = 21, 77, 109, 133
LADDER_TOLERANCE = 3


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """The route walks into the skull, which costs a life and removes it. No opinion once the key is collected."""
    ram = snapshot.ram
    if ram[ROOM_ADDRESS] != FIRST_ROOM or ram[KEYS_ADDRESS] or ram[DYING_ADDRESS]:
        return Opinion()
    action = _select_action(int(ram[PLAYER_X_ADDRESS]), int(ram[PLAYER_Y_ADDRESS]))
    if action and ram[FIRE_HELD_ADDRESS]:  # FIRE must be released before the next jump
        action = action.removesuffix("FIRE") or "NOOP"
    return Opinion(action)


def _select_action(x: int, y: int) -> str | None:
    if y == TOP_Y:
        return _approach_ladder(x, MIDDLE_LADDER_X, "DOWN")
    if y == FLOOR_Y:
        return _approach_ladder(x, LEFT_LADDER_X, "UP")
    if y == LEDGE_Y and x < 40:
        return "FIRE" if x <= 17 else "LEFT"
    if y == LEDGE_Y and x > 118:
        return _approach_ladder(x, RIGHT_LADDER_X, "DOWN")
    if y == LEDGE_Y or x == ROPE_X:
        return "RIGHT" if x < 88 else "RIGHTFIRE"
    if y > LEDGE_Y and 88 < x < ROPE_X:
        return "RIGHT"
    return {LEFT_LADDER_X: "UP", MIDDLE_LADDER_X: "DOWN", RIGHT_LADDER_X: "DOWN"}.get(x)


def _approach_ladder(x: int, ladder_x: int, climb_action: str) -> str:
    if abs(x - ladder_x) <= LADDER_TOLERANCE:
        return climb_action
    return "RIGHT" if x < ladder_x else "LEFT"

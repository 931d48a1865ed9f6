"""Skiing teachers. They locate the flags by color and read the skier's heading from RAM."""

import numpy as np

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

HEADING_ADDRESS, SKIER_X_ADDRESS = 15, 25
STRAIGHT_LEFT_HEADING, STRAIGHT_RIGHT_HEADING, MAX_HEADING = 7, 8, 15
FLAG_COLORS = np.array([(66, 72, 200), (184, 50, 50)], np.uint8)
ROWS_AHEAD = slice(58, 180)
FLAG_HEIGHT = 14
SKIER_HALF_WIDTH = 2
SHARP_TURN_OFFSET = 22
FALLEN_UTILITY = -2


def judge_step(snapshot: StepSnapshot) -> Opinion:
    return _steer_to_gate(snapshot, dead_band=11, turn_size=2)


def judge_step_suboptimally(snapshot: StepSnapshot) -> Opinion:
    """Turn late, which hits flags and misses gates."""
    return _steer_to_gate(snapshot, dead_band=15, turn_size=1)


def _steer_to_gate(snapshot: StepSnapshot, dead_band: int, turn_size: int) -> Opinion:
    """Head straight down within `dead_band` pixels of the next gate's center, else turn by `turn_size` headings.

    Beyond `SHARP_TURN_OFFSET` pixels, turn by one more heading. The utility falls with the distance from that heading
    and from the dead band.
    """
    heading = int(snapshot.ram[HEADING_ADDRESS])
    if heading > MAX_HEADING:  # the skier has fallen
        return Opinion(good_state=False, utility=FALLEN_UTILITY)
    gate_x = _find_next_gate_x(snapshot)
    offset = 0 if gate_x is None else gate_x - int(snapshot.ram[SKIER_X_ADDRESS])
    if abs(offset) <= dead_band:
        target_heading = min(max(heading, STRAIGHT_LEFT_HEADING), STRAIGHT_RIGHT_HEADING)
    else:
        turn = turn_size if abs(offset) <= SHARP_TURN_OFFSET else turn_size + 1
        target_heading = STRAIGHT_RIGHT_HEADING + turn if offset > 0 else STRAIGHT_LEFT_HEADING - turn
    action = "RIGHT" if target_heading > heading else "LEFT" if target_heading < heading else "NOOP"
    heading_error, gate_error = abs(target_heading - heading), max(0, abs(offset) - dead_band)
    return Opinion(action, heading_error <= 1, max(FALLEN_UTILITY, -heading_error / 5 - gate_error / 50))


def _find_next_gate_x(snapshot: StepSnapshot) -> float | None:
    """Return the skier x that is midway between the nearest flags, or None if no flag is visible."""
    pixels = snapshot.picture[ROWS_AHEAD]
    rows, columns = np.nonzero(np.isin(pixels[..., 0], FLAG_COLORS[:, 0]) & np.isin(pixels[..., 2], FLAG_COLORS[:, 2]))
    if not len(rows):
        return None
    gate_columns = columns[rows < rows[0] + FLAG_HEIGHT]
    return (int(gate_columns.min()) + int(gate_columns.max())) / 2 - SKIER_HALF_WIDTH

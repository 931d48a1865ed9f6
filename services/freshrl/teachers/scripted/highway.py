"""A teacher for highway-fast. It reads only the observation: the agent's vehicle, and the four nearest ones."""

import math

import numpy as np

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

LANE_COUNT, LANE_WIDTH, MIN_SPEED, MAX_SPEED = 3, 4, 20, 30
FEATURE_SCALES = np.array([1, 200, LANE_COUNT * LANE_WIDTH, 80, 80])
"""Convert presence, x, y and their velocities to meters and seconds. A step takes one second."""
LANE_AND_SPEED_CHANGES = {
    "IDLE": (0, 0),
    "LANE_LEFT": (-1, 0),
    "LANE_RIGHT": (1, 0),
    "FASTER": (0, 5),
    "SLOWER": (0, -5),
}
HORIZON_STEPS, SAFE_DISTANCE, RISK_COST, LANE_CHANGE_COST, VALUE_TOLERANCE = 3, 11, 1, 0.05, 0.04


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """Plan three steps for speed and distance, assuming that the other vehicles keep their velocities."""
    (_, _, y, initial_speed, _), *others = (snapshot.observation.reshape(-1, 5) * FEATURE_SCALES).tolist()
    vehicles = [(dx, (y + dy) / LANE_WIDTH, initial_speed + dvx) for is_present, dx, dy, dvx, _ in others if is_present]

    def compute_values(step: int, x: float, lane: int, speed: float) -> dict[str, float]:
        values = {}
        for action, (lane_change, speed_change) in LANE_AND_SPEED_CHANGES.items():
            next_lane = min(max(lane + lane_change, 0), LANE_COUNT - 1)
            next_speed = min(max(5 * round(speed / 5) + speed_change, MIN_SPEED), MAX_SPEED)
            next_x = x + (speed + next_speed) / 2
            distances = [
                abs(other_x + other_speed * (step + fraction) - (x + (next_x - x) * fraction))
                for other_x, other_lane, other_speed in vehicles
                for fraction, own_lane in ((0.5, lane), (0.5, next_lane), (1, next_lane))
                if abs(other_lane - own_lane) < 0.8
            ]
            risk = max(0, SAFE_DISTANCE - min(distances, default=math.inf))
            value = (next_speed - MIN_SPEED) / (MAX_SPEED - MIN_SPEED) - RISK_COST * risk
            if step + 1 < HORIZON_STEPS:
                value += 0.9 * max(compute_values(step + 1, next_x, next_lane, next_speed).values())
            values[action] = value - LANE_CHANGE_COST * (next_lane != lane)
        return values

    values = compute_values(0, 0, round(y / LANE_WIDTH), initial_speed)
    return Opinion({action for action, value in values.items() if value >= max(values.values()) - VALUE_TOLERANCE})

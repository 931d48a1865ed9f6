"""A teacher for level 1 of Q*bert. It reads the position from RAM and cube colors from pixels, and ignores enemies."""

from collections import defaultdict

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.teacher import Opinion

type Cube = tuple[int, int]
"""The row, and the horizontal offset from the pyramid's center."""

PLAYER_X_ADDRESS, PLAYER_Y_ADDRESS = 43, 67
UNVISITED_COLOR = [45, 87, 176]
CUBE_DELTAS_BY_ACTION = {"DOWN": (1, -1), "RIGHT": (1, 1), "UP": (-1, 1), "LEFT": (-1, -1)}
X_BY_CUBE = {
    (row, offset): 77 + 12 * offset + 4 * (offset > 0) for row in range(6) for offset in range(-row, row + 1, 2)
}


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """Move toward any nearest unvisited cube, by breadth-first search. No opinion mid-jump, where no action matters."""
    first_actions = {cube: set[str]() for cube in _find_occupied_cubes(snapshot)}
    discovered_cubes = set(first_actions)
    while first_actions:
        frontier, first_actions = first_actions, defaultdict(set)
        for (row, offset), actions in frontier.items():
            for action, (row_delta, offset_delta) in CUBE_DELTAS_BY_ACTION.items():
                if (neighbor := (row + row_delta, offset + offset_delta)) in X_BY_CUBE.keys() - discovered_cubes:
                    first_actions[neighbor] |= actions or {action}
        discovered_cubes |= first_actions.keys()
        if nearest_cubes := [cube for cube in first_actions if _is_unvisited(snapshot, cube)]:
            return Opinion({action for cube in nearest_cubes for action in first_actions[cube]})
    return Opinion()


def _find_occupied_cubes(snapshot: StepSnapshot) -> list[Cube]:
    x, y = int(snapshot.ram[PLAYER_X_ADDRESS]), int(snapshot.ram[PLAYER_Y_ADDRESS])
    return [cube for cube, cube_x in X_BY_CUBE.items() if abs(x - cube_x) <= 1 and abs(y - 25 - 28 * cube[0]) <= 3]


def _is_unvisited(snapshot: StepSnapshot, cube: Cube) -> bool:
    color: list[int] = snapshot.picture[max(36, 35 + 29 * cube[0]), X_BY_CUBE[cube] - 6].tolist()
    return color == UNVISITED_COLOR

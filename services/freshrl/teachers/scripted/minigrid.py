"""MiniGrid teachers. They read only the agent's own 7x7 view, and its mission."""

from collections import deque
from functools import cache

import numpy as np

from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.serialization import Array
from freshrl.contracts.teacher import Opinion

type Pose = tuple[int, int, int, int]
"""A cell of the view, and the offset of the cell in front of it."""

VIEW_SIZE, DIRECTION_FEATURES, CELL_FEATURES, FIRST_STATE_FEATURE = 7, 4, 21, 17
UNSEEN, EMPTY, WALL, FLOOR, DOOR, KEY, BALL, BOX, GOAL, LAVA, AGENT = range(11)
OPEN, CLOSED, LOCKED = range(3)
AGENT_CELL, AGENT_POSE = (3, 6), (3, 6, 0, -1)


def judge_step(snapshot: StepSnapshot) -> Opinion:
    """For MultiRoom and DoorKey: take any shortest path to the goal, an openable door or a key, in this order."""
    cells = snapshot.observation[DIRECTION_FEATURES:][: VIEW_SIZE**2 * CELL_FEATURES].reshape(VIEW_SIZE, VIEW_SIZE, -1)
    objects, states = cells[..., : AGENT + 1].argmax(-1), cells[..., FIRST_STATE_FEATURE:].argmax(-1)
    has_key = objects[AGENT_CELL] == KEY  # the agent's cell shows what it carries
    objects[AGENT_CELL] = EMPTY
    is_door = objects == DOOR
    is_passable = (objects == EMPTY) | (is_door & (states == OPEN))
    for is_target, last_action in (
        (objects == GOAL, "forward"),
        (is_door & ((states == CLOSED) | ((states == LOCKED) & has_key)), "toggle"),
        (objects == KEY, "pickup"),
    ):
        if actions := _find_shortest_path_actions(is_passable, is_target, last_action):
            return Opinion(actions)
    is_in_doorway = objects[2, 6] == objects[4, 6] == WALL
    return Opinion("forward" if is_passable[3, 5] and (is_door[3, 5] or is_in_doorway) else "right")


def judge_fetch_step(snapshot: StepSnapshot) -> Opinion:
    """For Fetch with `RGBImgPartialObsWrapper`: take any shortest path to the mission's object, or turn to find it."""
    tile_size, (*_, color, object_type) = len(snapshot.observation) // VIEW_SIZE, snapshot.text.split()
    tiles = snapshot.observation.reshape(VIEW_SIZE, tile_size, VIEW_SIZE, tile_size, -1).transpose(2, 0, 1, 3, 4)
    is_passable, is_target = ((tiles == tile).all((2, 3, 4)) for tile in _render_tiles(color, object_type, tile_size))
    return Opinion(_find_shortest_path_actions(is_passable, is_target, "pickup") or "right")


@cache
def _render_tiles(color: str, object_type: str, tile_size: int) -> list[Array]:
    """An empty tile and the object's, as they appear within the agent's view."""
    from minigrid.core.grid import Grid
    from minigrid.core.world_object import Ball, Key

    target = Key(color) if object_type == "key" else Ball(color)  # type: ignore[no-untyped-call]
    return [Grid.render_tile(item, highlight=True, tile_size=tile_size).astype(np.uint8) for item in (None, target)]


def _find_shortest_path_actions(is_passable: Array, is_target: Array, last_action: str) -> set[str]:
    """The first action of each shortest path that ends with `last_action` in front of a target."""
    is_passable, is_target = np.pad(is_passable, (0, 1)), np.pad(is_target, (0, 1))  # index -1 is padding too
    first_actions, distances, frontier = {AGENT_POSE: set[str]()}, {AGENT_POSE: 0}, deque[Pose]([AGENT_POSE])
    while frontier:
        x, y, dx, dy = pose = frontier.popleft()
        successors = {"left": (x, y, dy, -dx), "right": (x, y, -dy, dx)}
        if is_passable[x + dx, y + dy]:
            successors["forward"] = (x + dx, y + dy, dx, dy)
        for action, successor in successors.items():
            if successor not in distances:
                distances[successor], first_actions[successor] = distances[pose] + 1, set()
                frontier.append(successor)
            if distances[successor] == distances[pose] + 1:
                first_actions[successor] |= first_actions[pose] or {action}
    final_poses = [(x, y, dx, dy) for x, y, dx, dy in distances if is_target[x + dx, y + dy]]
    min_distance = min((distances[pose] for pose in final_poses), default=0)
    return {
        action
        for pose in final_poses
        if distances[pose] == min_distance
        for action in first_actions[pose] or {last_action}
    }

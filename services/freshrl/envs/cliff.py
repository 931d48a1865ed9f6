"""A cliff walk, after Shani, Efroni and Mannor 2019: on the shortest path, exploration can end the episode."""

from typing import Any

import gymnasium as gym
import numpy as np

from freshrl.contracts.serialization import Array

MAP = (
    ".........#..",
    ".........#..",
    "............",
    "SCCCCCCCCCCG",
)
HEIGHT, WIDTH, CELLS = len(MAP), len(MAP[0]), "".join(MAP)
MOVES = {"UP": (-1, 0), "RIGHT": (0, 1), "DOWN": (1, 0), "LEFT": (0, -1)}
REWARDS = {"G": 1.0, "C": -1.0}
COLORS = {".": (236, 236, 236), "S": (236, 236, 236), "#": (70, 70, 70), "C": (230, 140, 60), "G": (26, 95, 180)}
START = CELLS.index("S")


def move(cell: int, action: int) -> tuple[int, float, bool]:
    """Return the next cell, the reward, and whether the episode terminates."""
    row_delta, column_delta = list(MOVES.values())[action]
    row, column = cell // WIDTH + row_delta, cell % WIDTH + column_delta
    if 0 <= row < HEIGHT and 0 <= column < WIDTH and MAP[row][column] != "#":
        cell = row * WIDTH + column
    return cell, REWARDS.get(CELLS[cell], 0), CELLS[cell] in REWARDS


def render_map() -> Array:
    return np.array([[COLORS[cell] for cell in row] for row in MAP], np.uint8)


class CliffWalkEnv(gym.Env[int, int]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}

    def __init__(self, render_mode: str | None = None, start_anywhere: bool = False) -> None:
        """A random walk from `START` almost never reaches the goal, so `start_anywhere` randomizes the start."""
        self._start_cells = [
            cell for cell, cell_type in enumerate(CELLS) if cell_type == "S" or (start_anywhere and cell_type == ".")
        ]
        self.render_mode, self._cell = render_mode, START
        self.observation_space = gym.spaces.Discrete(len(CELLS))  # type: ignore[assignment]
        self.action_space = gym.spaces.Discrete(len(MOVES))  # type: ignore[assignment]

    def get_action_meanings(self) -> list[str]:
        return list(MOVES)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell = int(self.np_random.choice(self._start_cells))
        return self._cell, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self._cell, reward, terminated = move(self._cell, action)
        return self._cell, reward, terminated, False, {}

    def render(self) -> Any:
        rgb_frame = render_map()
        rgb_frame[divmod(self._cell, WIDTH)] = 0
        return rgb_frame.repeat(8, 0).repeat(8, 1)


gym.register("freshrl/Cliff-v0", f"{__name__}:CliffWalkEnv", max_episode_steps=200)

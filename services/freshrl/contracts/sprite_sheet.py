"""Encodes RGB frames as one PNG sprite sheet, for the web pages."""

import cv2
import numpy as np

from freshrl.contracts.serialization import Array


def encode_sprite_sheet(rgb_frames: Array, column_count: int = 1) -> bytes:
    """Tile `rgb_frames` [count, height, width, 3] in row-major order. Unused cells are black."""
    frame_count, height, width, _ = rgb_frames.shape
    if padding_count := -frame_count % column_count:
        rgb_frames = np.pad(rgb_frames, [(0, padding_count), (0, 0), (0, 0), (0, 0)])
    grid = rgb_frames.reshape(-1, column_count, height, width, 3).swapaxes(1, 2).reshape(-1, column_count * width, 3)
    return cv2.imencode(".png", cv2.cvtColor(grid, cv2.COLOR_RGB2BGR))[1].tobytes()

"""The normalization of inputs, and the shift of the foreground over the fitted background."""

import numpy as np
import pytest

from freshrl.contracts.array_dict import IMAGE
from freshrl.networks.augmentation import shift_foreground
from freshrl.networks.encoders import StateEncoder
from in_process_run import make_manifest

SIZE = 60


def test_the_background_has_no_trace_of_a_moving_object():
    frames = np.full((3, SIZE, SIZE), 50, np.uint8)
    frames[range(3), range(3), 0] = 250
    encoder = StateEncoder(make_manifest("bowling").state_spec)
    encoder.fit_normalization({IMAGE: frames})
    assert (encoder.background == 50).all()


def test_a_foreground_shift_moves_objects_together_and_keeps_the_background(rng):
    background = rng.integers(50, size=(1, 2, SIZE, SIZE)).astype(np.uint8)
    images = background.repeat(100, 0)
    images[..., 20, 30] += 100
    images[..., 40, 35] += 100
    positions = np.argwhere(shift_foreground(images, background, 1, rng) != background)[:, 2:].reshape(100, 2, 2, 2)
    offsets = positions - [(20, 30), (40, 35)]
    assert (offsets == offsets[:, :1, :1]).all()
    assert len(np.unique(offsets[:, 0, 0], axis=0)) == 9 and np.abs(offsets).max() == 1


def test_binary_features_are_not_amplified():
    encoder = StateEncoder(make_manifest().state_spec)
    encoder.fit_normalization({"vector": np.float32([[0, 1, 0, 0, 0], [0, 0, 1, 0.5, 8]])})
    assert encoder.inputs["vector"].scale[0, 0].tolist() == pytest.approx([1, 1, 1, 4, 0.25], rel=0.01)

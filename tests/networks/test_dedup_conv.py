import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS
from freshrl.contracts.state_spec import StateSpec
from freshrl.networks.acceleration.accelerator import Accelerator
from freshrl.networks.acceleration.dedup_conv import convolve_patches, find_patches
from freshrl.networks.encoders import ImageEncoder
from freshrl.networks.inputs import NetworkInputs
from in_process_run import make_manifest

BOWLING = make_manifest("bowling")


def make_sprite_frames(rng, batch, stack, side):
    """Return frames with one random background and a few bright pixels that recur between samples."""
    frames = np.tile(rng.integers(200, size=(side, side), dtype=np.uint8), (batch, stack, 1, 1))
    for sample in frames:
        sample[rng.integers(stack, size=2), rng.choice([0, 17, side - 1], 2), rng.integers(side, size=2)] = 255
    return frames


@given(seed=st.integers(0, 999), stack=st.integers(1, 4), side=st.sampled_from([36, 48, 64]))
def test_patch_deduplication_preserves_outputs_and_gradients(seed, stack, side):
    rng, view = np.random.default_rng(seed), BOWLING.settings.view.model_copy(update={"frames": stack, "size": side})
    encoder = ImageEncoder(StateSpec(BOWLING.env, view))
    encoder.mean.uniform_(0, 255)
    encoder.scale.uniform_(0, 0.01)
    inputs = NetworkInputs({IMAGE: make_sprite_frames(rng, 24, stack, side), PAST_ACTIONS: np.zeros((24, 8), np.int16)})
    deduplicated = convolve_patches(Accelerator().get_patches(inputs), encoder, torch.float32)
    dense = encoder(inputs)
    torch.testing.assert_close(deduplicated, dense, atol=1e-5, rtol=1e-4)
    gradients = [
        torch.autograd.grad(y.square().sum(), list(encoder.layers.parameters())) for y in (deduplicated, dense)
    ]
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-2)


def test_a_batch_of_equal_states_is_convolved_once(rng):
    patches = find_patches(np.tile(rng.integers(256, size=(84, 84, 4), dtype=np.uint8), (32, 1, 1, 1)))
    assert len(patches.pixels) == 416  # 20 x 20, padded
    assert len(patches.output_indices.unique()) == 7 * 7


def test_bfloat16_gradient_of_repeated_row_is_accumulated_in_float32(rng):
    encoder = ImageEncoder(BOWLING.state_spec)
    patches = find_patches(np.tile(rng.integers(256, size=(60, 60, 2), dtype=np.uint8), (1024, 1, 1, 1)))
    exact, rounded = (
        torch.autograd.grad(convolve_patches(patches, encoder, dtype).sum(), encoder.layers[2].bias)[0]
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert rounded.sum().item() == pytest.approx(
        exact.sum().item(), rel=0.03
    )  # a bfloat16 sum of ones saturates at 256


@pytest.mark.parametrize(
    ("batch", "side", "noise", "deduplicated"), [(64, 64, 0, 1), (64, 64, 1, 0), (1, 64, 0, 0), (64, 62, 0, 0)]
)
def test_only_large_batches_of_similar_frames_are_deduplicated(rng, batch, side, noise, deduplicated):
    frames = make_sprite_frames(rng, batch, 2, side) + noise * rng.integers(
        256, size=(batch, 2, side, side), dtype=np.uint8
    )
    inputs = NetworkInputs({IMAGE: frames, PAST_ACTIONS: np.zeros((batch, 0), np.int16)})
    assert (Accelerator().get_patches(inputs) is not None) == deduplicated

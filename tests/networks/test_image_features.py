import pytest
import torch

from freshrl.contracts.array_dict import IMAGE, VECTOR
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.presets import PAPER
from freshrl.contracts.settings import ObservationSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.networks.encoders import VECTOR_FEATURES, ImageEncoder, StateEncoder


@pytest.mark.parametrize("settings", [ObservationSettings(), ObservationSettings(**PAPER["view"])])
def test_every_pixel_of_a_frame_reaches_the_features(settings):
    env_spec = EnvSpec(name="image", env_id="image", actions=["A", "B"], image_size=(100, 100))
    encoder = ImageEncoder(StateSpec(env_spec, settings))
    images = torch.randn(8, *encoder.mean.shape[1:], requires_grad=True)
    encoder.convolve(images).sum().backward()
    assert (images.grad.abs().sum(0) > 0).all()


@pytest.mark.parametrize("is_gated", [False, True])
def test_the_vector_changes_the_image_features_only_through_the_gate(is_gated):
    env_spec = EnvSpec(name="both", env_id="both", actions=["A", "B"], image_size=(60, 60), vector_size=3)
    settings = ObservationSettings(color=False, past_actions=0, trunk="nature", gate_image=is_gated)
    encoder = StateEncoder(StateSpec(env_spec, settings))
    images = torch.rand(1, 2, 60, 60).expand(2, -1, -1, -1)
    image_features = encoder({IMAGE: images, VECTOR: torch.randn(2, 2, 3)})[:, :-VECTOR_FEATURES]
    assert torch.allclose(*image_features, atol=1e-6) != is_gated

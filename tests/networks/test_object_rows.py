"""Observations with one row for each object."""

import numpy as np
import pytest
import torch

from freshrl.contracts.array_dict import VECTOR
from freshrl.contracts.errors import FreshError
from freshrl.contracts.presets import get_default_settings
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.config_file import load_env_spec
from freshrl.envs.description import describe_observation
from freshrl.networks.encoders import ObjectEncoder


@pytest.fixture(scope="module")
def spec():
    env = load_env_spec("highway-fast-v0")
    return StateSpec(env, get_default_settings(env).view)


def load_env_file(tmp_path, text):
    (path := tmp_path / "env.toml").write_text(text)
    return load_env_spec(str(path))


def test_the_start_up_line_describes_the_objects(spec):
    assert "5 features each of the agent and of 4 other objects, in a stack of 1" in describe_observation(spec)


@pytest.mark.parametrize(("row_order", "is_equal"), [([0, 4, 2, 1, 3], True), ([1, 0, 2, 3, 4], False)])
def test_only_the_order_of_the_other_objects_is_ignored(spec, row_order, is_equal):
    encoder, tables = ObjectEncoder(spec), torch.randn(64, 1, 5, 5) + torch.arange(5.0)[:, None]
    encoder.fit_normalization(tables.flatten(1))
    original, reordered = (encoder({VECTOR: values.flatten(2)}) for values in (tables, tables[:, :, row_order]))
    assert torch.allclose(original, reordered, atol=1e-4) == is_equal


def test_objects_share_their_normalization_and_the_agent_has_its_own(spec):
    encoder, tables = ObjectEncoder(spec), torch.zeros(2, 5, 5)
    tables[:, :, 1] = torch.tensor([[96, 1, 1, 1, 1], [104, 5, 5, 5, 5]])
    encoder.fit_normalization(tables.flatten(1))
    assert encoder.mean[0, 0, :, 1].tolist() == [100, 3, 3, 3, 3]
    assert np.allclose(encoder.scale[0, 0, :, 1], [1 / 4, 1 / 2, 1 / 2, 1 / 2, 1 / 2], atol=1e-4)


@pytest.mark.parametrize(
    "text", ["object_rows = false", '[arguments.config.observation]\ntype = "LidarObservation"'], ids=["file", "lidar"]
)
def test_rows_are_not_objects_if_the_file_or_the_observation_type_says_so(tmp_path, text):
    assert not load_env_file(tmp_path, f'id = "highway-fast-v0"\n{text}').object_rows


def test_object_rows_is_refused_for_a_flat_vector(tmp_path):
    with pytest.raises(FreshError, match="object_rows requires a 2-D Box"):
        load_env_file(tmp_path, 'id = "CartPole-v1"\nobject_rows = true')

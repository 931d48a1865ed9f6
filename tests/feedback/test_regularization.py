"""The FNN's L1 penalties, and its shift augmentation on tiled images."""

import numpy as np
import pytest
import torch

from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS, VECTOR
from freshrl.contracts.labels import Label
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.config_file import load_env_spec
from freshrl.feedback.buffer import FeedbackBuffer, LabeledExample
from freshrl.feedback.network import FeedbackNetwork
from freshrl.feedback.optimization import augment_examples
from freshrl.feedback.training import FeedbackNetworkTrainer
from freshrl.networks.encoders import VECTOR_FEATURES, StateEncoder
from freshrl.networks.inputs import NetworkInputs
from in_process_run import make_manifest


def sample_states(rng, count):
    return {
        VECTOR: rng.standard_normal((count, 2, 5), np.float32),
        PAST_ACTIONS: rng.integers(3, size=(count, 8), dtype=np.int16),
    }


def test_shrinking_changes_only_the_named_weights_and_stops_at_zero():
    encoder = StateEncoder(make_manifest().state_spec)
    vector_weight, projection_weight = encoder.inputs[VECTOR].layer.weight.data, encoder.projection[0].weight.data
    for weight in vector_weight, projection_weight:
        weight[:3] = torch.tensor([[0.5], [-0.5], [0.125]])
    encoder.shrink_weights(vector=0.25, history=0.375)
    assert (torch.tensor([0.25, -0.25, 0]) == vector_weight[:3].T).all()
    assert (torch.tensor([0.5, -0.5, 0.125]) == projection_weight[:3, :VECTOR_FEATURES].T).all()
    assert (torch.tensor([0.125, -0.125, 0]) == projection_weight[:3, VECTOR_FEATURES:].T).all()


@pytest.mark.parametrize(("history_l1", "is_ignored"), [(0.3, True), (0, False)])
def test_a_new_fnn_ignores_past_actions(rng, history_l1, is_ignored):
    manifest = make_manifest(fnn__history_l1=history_l1)
    fnn, states = FeedbackNetwork(manifest.state_spec, manifest.settings.fnn), sample_states(rng, 4)
    other_states = states | {PAST_ACTIONS: (states[PAST_ACTIONS] + 1) % 3}
    assert torch.equal(fnn(NetworkInputs(states)).action, fnn(NetworkInputs(other_states)).action) == is_ignored


@pytest.mark.parametrize(
    ("get_best_actions", "label_count"),
    [
        pytest.param(lambda states: (states[VECTOR][:, 1, 0] > 0).astype(int), 100, id="one feature"),
        pytest.param(lambda states: states[PAST_ACTIONS][:, -2].astype(int), 400, id="a past action"),
    ],
)
def test_the_fnn_finds_the_one_relevant_input(rng, get_best_actions, label_count):
    manifest, states, test_states = make_manifest(), sample_states(rng, label_count), sample_states(rng, 1000)
    buffer = FeedbackBuffer(manifest.state_spec, manifest.settings.fnn)
    for index, action in enumerate(get_best_actions(states).tolist()):
        label = Label(id=index, clip="0" * 32, step=0, kind="action", verdict="good", mask=[1] * 10, weight=1)
        buffer.put(LabeledExample({name: array[index] for name, array in states.items()}, action, label), revision=1)
    torch.manual_seed(0)
    trainer = FeedbackNetworkTrainer(manifest.state_spec, manifest.settings.fnn, rng)
    trainer.fit_from_scratch(buffer)
    assert (
        trainer.fnn.select_actions(NetworkInputs(test_states)).numpy() == get_best_actions(test_states)
    ).mean() > 0.85


@pytest.mark.parametrize("is_tiled", [False, True])
def test_a_tiled_image_is_not_shifted(rng, is_tiled):
    manifest = make_manifest("bowling")
    spec = StateSpec(manifest.env.model_copy(update={"tiled": is_tiled}), manifest.settings.view)
    images = rng.integers(256, size=(8, 2, 60, 60), dtype=np.uint8)
    states = {IMAGE: images.copy(), PAST_ACTIONS: np.zeros((8, 8), np.int16)}
    augmented, _ = augment_examples(states, np.zeros(8, int), StateEncoder(spec), spec, manifest.settings.fnn, rng)
    assert np.array_equal(augmented[IMAGE], images) == is_tiled


def test_minigrid_is_tiled_unless_its_file_says_otherwise(tmp_path):
    (path := tmp_path / "env.toml").write_text('id = "MiniGrid-Empty-5x5-v0"\ntiled = false')
    assert load_env_spec("MiniGrid-Empty-5x5-v0").tiled
    assert not load_env_spec(str(path)).tiled

"""Patch deduplication, bfloat16 and CUDA must learn the same values as dense convolution in float32."""

import copy

import numpy as np
import pytest
import torch

from freshrl.agents.advised_td3 import Td3Network
from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.agents.trust import TRUST_LEVELS
from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS
from freshrl.contracts.experience import Chunk, ChunkHeader
from freshrl.feedback.network import build_fnn
from freshrl.networks.acceleration import dedup_conv
from freshrl.networks.acceleration.accelerator import Accelerator
from freshrl.networks.acceleration.lazy_adam import ClippedAdam
from freshrl.networks.acceleration.sparse_linear import SparseInputLinear
from freshrl.networks.inputs import NetworkInputs
from in_process_run import DQN_SETTINGS, make_manifest

CORNER_SETTINGS = {
    "view__size": 36,
    "view__frames": 1,
    "learner__batch": 32,
    "learner__average_updates": 20,
    "learner__discount": 0,
    "learner__n_step": 1,
    "shaping__game_reward": "raw",
}
RAW_REWARD = 10  # which `game_weight`, and `RewardNormalizer`, scale to 1


def render_corner_frames(corners):
    frames = np.zeros((len(corners), 36, 36), np.uint8)
    for frame, corner in zip(frames, corners, strict=True):
        frame[8 + 16 * (corner // 2) :, 8 + 16 * (corner % 2) :][:4, :4] = 255
    return frames


def make_corner_chunk(rng, rows=400):
    """Return a chunk that rewards the action whose index matches the bright corner."""
    corner, action, all_false = rng.integers(4, size=rows), rng.integers(4, size=rows), np.zeros(rows, bool)
    return Chunk(
        ChunkHeader(policy_version=0, fnn_version=0, episodes=[]),
        frames={IMAGE: render_corner_frames(corner)},
        past_actions=np.zeros((rows, 8), np.int16),
        is_transition=np.arange(rows) < rows - 1,
        action=action,
        reward=RAW_REWARD * (action == corner).astype(np.float32),
        **dict.fromkeys(["greedy", "epsilon", "guided", "terminated", "truncated"], all_false),
    )


def make_image_manifest(algorithm, **settings):
    """Bowling, with one continuous action if `algorithm` requires it."""
    manifest = make_manifest("bowling", **settings)
    learner = manifest.settings.learner.model_copy(update={"algorithm": algorithm})
    env = (
        manifest.env.model_copy(update={"bounds": [(-1, 1)], "actions": []})
        if algorithm == "advised_td3"
        else manifest.env
    )
    return manifest.model_copy(
        update={"env": env, "settings": manifest.settings.model_copy(update={"learner": learner})}
    )


def compute_outputs(network, inputs):
    if not isinstance(network, Td3Network):
        return network(inputs)
    features = network.encoder(inputs)
    pre_tanh = network.apply_policy(features, torch.arange(len(features)) % len(TRUST_LEVELS))
    return pre_tanh, network.critics[0](features, pre_tanh.tanh())


@pytest.mark.parametrize("algorithm", ["dqn", "advised_dqn", "advised_td3"])
@pytest.mark.parametrize("trunk", ["small", "nature"])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-5), (True, 0.02)])
def test_accelerated_network_has_the_outputs_and_weight_names_of_the_plain_one(
    rng, algorithm, trunk, bfloat16, tolerance
):
    manifest, accelerator = (
        make_image_manifest(algorithm, view__trunk=trunk, view__size=84, view__frames=1),
        Accelerator(bfloat16=bfloat16),
    )
    plain = create_agent(manifest.state_spec, manifest.settings).create_network()
    accelerated = accelerator.apply(copy.deepcopy(plain))
    assert list(accelerated.state_dict()) == list(plain.state_dict())
    similar_images = np.pad(render_corner_frames(rng.integers(4, size=96)), ((0, 0), (24, 24), (24, 24)))
    for images, is_deduplicated in (
        (similar_images, True),
        (rng.integers(256, size=(96, 84, 84), dtype=np.uint8), False),
    ):
        inputs = NetworkInputs({IMAGE: images[:, None], PAST_ACTIONS: np.zeros((96, 8), np.int16)})
        assert (accelerator.get_patches(inputs) is not None) == is_deduplicated
        torch.testing.assert_close(
            compute_outputs(accelerated, inputs), compute_outputs(plain, inputs), atol=tolerance, rtol=0
        )


def test_output_layers_stay_in_float32_on_a_wide_encoder():
    manifest = make_manifest("bowling", **DQN_SETTINGS, view__trunk="nature", fnn__heads="linear")
    fnn = build_fnn(manifest.state_spec, manifest.settings.fnn)
    assert not any(isinstance(module, SparseInputLinear) for module in fnn.modules())
    network = create_agent(manifest.state_spec, manifest.settings).build_network()
    assert [type(layer) for layer in network.advantage[::2]] == [SparseInputLinear, torch.nn.Linear]


@pytest.mark.parametrize("agent_settings", [DQN_SETTINGS, {}], ids=["dqn", "advised_dqn"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("path", ["dense", "deduplicated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_path_learns_the_true_values(rng, monkeypatch, agent_settings, dtype, path):
    manifest = make_manifest("bowling", **agent_settings | CORNER_SETTINGS)
    deduplicate = path == "deduplicated"
    accelerator = Accelerator(bfloat16=dtype == torch.bfloat16)
    monkeypatch.setitem(dedup_conv.MAX_DIFFERING_FRACTION, dtype, float(deduplicate))
    trainer = OffPolicyTrainer(create_agent(manifest.state_spec, manifest.settings), rng, accelerator=accelerator)
    trainer.add_chunk("only", make_corner_chunk(rng))
    for _ in range(260):
        trainer.update()
    assert (accelerator.get_patches(trainer.get_next_batch().s_tm1) is not None) == deduplicate
    q = trainer.ema_network(
        NetworkInputs({IMAGE: render_corner_frames(range(4))[:, None], PAST_ACTIONS: np.zeros((4, 8), np.int16)})
    )
    if not agent_settings:
        q, feedback_value = q.unbind(-1)
        assert not feedback_value.any()
    assert q.is_cuda == (path == "cuda")
    torch.testing.assert_close(q.cpu(), torch.eye(4), atol=0.05, rtol=0)


def create_sparse_layer(input_count, output_count):
    layer = torch.nn.Linear(input_count, output_count)
    SparseInputLinear.convert(layer, torch.float32)
    return layer


@pytest.mark.parametrize("active_count", [0, 100, 300, 512])
def test_skipping_zero_inputs_preserves_outputs_and_gradients(rng, active_count):
    layer = create_sparse_layer(512, 8)
    for _update in range(3):  # each with different zero inputs
        before_relu, upstream = torch.randn(32, 512), torch.randn(32, 8)
        before_relu[:, rng.permutation(512)[active_count:]] = -1
        sources = [before_relu.requires_grad_(), layer.weight, layer.bias]
        sparse, dense = layer(before_relu.relu()), before_relu.relu() @ layer.weight.T + layer.bias
        torch.testing.assert_close(sparse, dense)
        layer.zero_grad()
        sparse.backward(upstream)
        torch.testing.assert_close(
            [source.grad for source in sources], list(torch.autograd.grad(dense, sources, upstream))
        )


def test_skipping_inactive_rows_matches_dense_adam_across_a_checkpoint(rng):
    layer = create_sparse_layer(512, 4)
    dense = [weight.detach().clone().requires_grad_() for weight in layer.parameters()]
    sparse, adam, active_row_counts = ClippedAdam(layer, 1e-3), torch.optim.Adam(dense, 1e-3), []
    for update in range(900):
        if update == 450:
            saved, sparse = sparse.export_state(), ClippedAdam(layer, 1e-3)
            sparse.load_state(saved)
        active = np.arange(512) < (400 if update in (0, 1, 400, 800) else 50)
        active[rng.integers(512)] |= update % 16 == 0
        x, y = torch.rand(8, 512) * torch.tensor(active), torch.randn(8, 4) / 10
        sparse.step((layer(x) - y).square().mean())
        adam.zero_grad()
        (x @ dense[0].T + dense[1] - y).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(dense, 10)
        adam.step()
        active_row_counts.append(len(sparse.trained_parameters[0]))
    assert [active_row_counts[update] for update in (100, 300, 410, 750, 810)] == [512, 128, 512, 128, 512]
    torch.testing.assert_close(list(layer.parameters()), dense, atol=1e-5, rtol=0)
    expected = adam.state[dense[0]]["exp_avg_sq"]
    torch.testing.assert_close(torch.tensor(sparse.export_state()[0]["exp_avg_sq"]), expected, atol=0, rtol=1e-3)

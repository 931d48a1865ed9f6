import numpy as np
import pytest
import torch

from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.networks.acceleration.accelerator import Accelerator
from freshrl.networks.device import create_worker_thread
from in_process_run import DQN_SETTINGS, collect_random_chunks, make_manifest

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("env_name", "agent_settings", "trunk"),
    [
        *(("skiing", settings, trunk) for settings in (DQN_SETTINGS, {}) for trunk in ("small", "nature")),
        ("toy_envs:ContinuousBandit-v0", {}, "small"),
    ],
    ids=["dqn-small", "dqn-nature", "advised_dqn-small", "advised_dqn-nature", "advised_td3"],
)
@pytest.mark.parametrize("prefetching", [False, True])
def test_cuda_graph_replay_matches_eager_execution(rng, env_name, agent_settings, trunk, prefetching):
    manifest = make_manifest(
        env_name, **agent_settings | {"learner__target_period": 8}, view__trunk=trunk, actor__envs=2
    )
    [chunk] = collect_random_chunks(manifest, 1, rng)

    def train_from_seed(cuda_graph):
        torch.manual_seed(0)
        trainer = OffPolicyTrainer(
            create_agent(manifest.state_spec, manifest.settings),
            np.random.default_rng(1),
            create_worker_thread(1) if prefetching else None,
            Accelerator(cuda_graph=cuda_graph),
        )
        trainer.add_chunk("only", chunk)
        for _ in range(20):
            trainer.update()
        return trainer

    replayed = train_from_seed(cuda_graph=True)
    assert all(buffer.is_cuda for buffer in replayed.online_network.buffers())
    saved = replayed.export_checkpoint()
    for name, array in train_from_seed(cuda_graph=False).export_checkpoint().items():
        np.testing.assert_allclose(saved[name], array, atol=1e-6, err_msg=name)

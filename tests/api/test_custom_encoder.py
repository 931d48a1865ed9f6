"""A user's encoder, from `freshrl.train` to the exported policy, and as the start of another run."""

import numpy as np
import pytest
import torch
from torch import nn

import freshrl
import run_onnx
from toy_envs import ContextualBanditEnv, teacher

SETTINGS = {
    "view.frames": 1,
    "view.past_actions": 0,
    "actor.envs": 4,
    "actor.validation_episodes": 8,
    "actor.search": False,
    "learner.warmup_steps": 100,
    "learner.samples_per_step": 4,
}
OPTIONS = {"single_process": True, "score": False, "port": 0}
ENV = "toy_envs:Rewarded-v0"
"""Its observations omit the episode number, which depends on the tests that this process has run before."""


def define_encoder():
    """A local class has no import path, like one in a notebook cell."""

    class Encoder(nn.Module):
        def __init__(self, shapes):
            super().__init__()
            self.frozen = nn.Linear(*shapes["vector"], 16).requires_grad_(False)
            self.layers = nn.Sequential(nn.BatchNorm1d(16), nn.Linear(16, 16), nn.ReLU())
            self.unused = nn.Linear(1, 1)

        def forward(self, inputs):
            return self.layers(self.frozen(inputs["vector"].clamp(max=1)))

    return Encoder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    encoder = define_encoder()
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in "FRESHRL_BUS", "FRESHRL_STORE", "FRESHRL_DATABASE":
            monkeypatch.delenv(name, raising=False)
        settings = SETTINGS | {"view.encoder": encoder}
        run_directory = tmp_path_factory.mktemp("encoder") / "run"
        run = freshrl.train(
            ENV, run_directory, teacher=teacher, labels=80, steps=1000, settings=settings, progress=False, **OPTIONS
        )
    return run, encoder


def collect_observations(count):
    env = ContextualBanditEnv(include_episode_number=False)
    return np.array([env.reset(seed=seed)[0] for seed in range(count)])


def test_policy_has_the_batch_statistics_and_ignores_the_batch(trained):
    run, encoder = trained
    policy, observations = freshrl.open_run(run, encoder=encoder).load_policy("last"), collect_observations(12)
    batch_norms = [module for module in policy.network.modules() if isinstance(module, nn.BatchNorm1d)]
    assert batch_norms and all(module.num_batches_tracked > 0 and not module.training for module in batch_norms)
    expected = observations[:, :3].argmax(1).tolist()
    assert [policy.predict(observation, episode_start=True)[0] for observation in observations] == expected
    assert policy.predict(observations, episode_start=True)[0].tolist() == expected
    with pytest.raises(freshrl.FreshError, match="pass it again as `encoder=`"):
        freshrl.load_policy(run.run_directory)


@pytest.mark.usefixtures("disable_torch_tracing")
def test_exported_policy_selects_the_same_actions(trained, tmp_path):
    run, observations = trained[0], collect_observations(12)
    model_path = run.export(tmp_path / "policy.onnx")
    np.savez(model_path.with_suffix(".npz"), observation=[observations], episode_start=np.ones((1, 12), bool))
    expected = run.load_policy().predict(observations)[0].tolist()
    assert list(run_onnx.compute_actions(model_path)) == [expected] and len(set(expected)) > 1


def test_init_from_copies_the_weights_and_needs_the_encoder(trained, run_directory):
    source, encoder = trained
    with pytest.raises(freshrl.FreshError, match=r"as the setting `view\.encoder`"):
        freshrl.train(ENV, run_directory, init_from=source, steps=1, **OPTIONS)
    assert not run_directory.exists()
    settings = SETTINGS | {"view.encoder": encoder}
    run = freshrl.train(
        ENV, run_directory, init_from=source, steps=1, settings=settings, callbacks=lambda _: False, **OPTIONS
    )
    torch.testing.assert_close(run.load_policy().network.state_dict(), source.load_policy().network.state_dict())
    torch.testing.assert_close(run.load_fnn().fnn.state_dict(), source.load_policy().fnn.state_dict())


def test_run_resumes_from_its_checkpoint(trained):
    run, encoder = trained
    update_count = run.get_status().updates
    freshrl.train(ENV, run, steps=run.get_status().steps + 1, settings={"view.encoder": encoder}, **OPTIONS)
    assert run.get_status().updates > update_count > 0


def test_invalid_encoder_creates_no_run(run_directory):
    with pytest.raises(freshrl.FreshError, match=r"view\.encoder.* failed for the shapes"):
        freshrl.train(ENV, run_directory, steps=1, settings={"view.encoder": lambda shapes: None}, **OPTIONS)
    assert not run_directory.exists()

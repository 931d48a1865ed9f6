import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from typer.testing import CliRunner

import freshrl
import run_onnx
from freshrl.agents.advice import join_policy_weights
from freshrl.cli.app import app
from freshrl.contracts.artifacts import PolicyHeader
from freshrl.envs.observation_converter import encode_text, format_path, get_entry
from freshrl.envs.raw_env import make_raw_env
from freshrl.inference.codec import SpaceCodec
from freshrl.inference.onnx_export import export_onnx
from freshrl.inference.onnx_preprocessing import FrameEncoder
from freshrl.networks.weights import export_weights
from freshrl.storage.artifacts import ArtifactSeries
from in_process_run import make_manifest
from random_policies import build_random_policy, update_env_spec

pytestmark = pytest.mark.usefixtures("disable_torch_tracing")

BATCH_SIZE, STEP_COUNT = 3, 20


def get_entries(observations, codec):
    entries = {path: get_entry(observations, path) for path in codec.entry_spaces}
    return {
        path: np.array([encode_text(text) for text in entry]) if isinstance(entry[0], str) else entry
        for path, entry in entries.items()
    }


def assert_same_actions(policy, model_path):
    """Plays with `policy`, and replays the observations in a process that has only onnxruntime."""
    envs = SyncVectorEnv(
        [lambda: make_raw_env(policy.manifest.env)] * BATCH_SIZE, autoreset_mode=AutoresetMode.SAME_STEP
    )
    observations, state, is_first = envs.reset(seed=0)[0], None, np.ones(BATCH_SIZE, bool)
    codec, steps, expected = SpaceCodec(policy.manifest.state_spec), [], []
    for _ in range(STEP_COUNT):
        inputs = {
            format_path(("observation", *path)): entry for path, entry in get_entries(observations, codec).items()
        }
        steps.append(inputs | {"episode_start": is_first})
        actions, state = policy.predict(observations, state, is_first)
        expected.append(actions)
        observations, _, is_first, *_ = envs.step(actions)
    np.savez(model_path.with_suffix(".npz"), **{name: [step[name] for step in steps] for name in steps[0]})
    output = subprocess.run([sys.executable, run_onnx.__file__, model_path], stdout=subprocess.PIPE, check=True).stdout
    assert len(np.unique(expected)) > 1
    assert np.array(json.loads(output)) == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "settings", "env_fields"),
    [
        ("Image", {"learner__algorithm": "dqn", "view__color": False, "view__size": 36}, {"playfield": (6, 42, 2, 38)}),
        ("Nested", {"view__size": 36, "shaping__beta_a": 0.9}, {"keep_moving": True}),
        ("Torque", {}, {}),
    ],
    ids=["image-dqn", "image-and-vector", "continuous"],
)
def test_onnxruntime_selects_the_same_actions(tmp_path, kind, settings, env_fields):
    manifest = update_env_spec(make_manifest(f"random_policies:Random{kind}-v0", **settings), **env_fields)
    export_onnx(policy := build_random_policy(manifest), tmp_path / "policy.onnx")
    assert_same_actions(policy, tmp_path / "policy.onnx")
    assert b"onnx_policy.py" not in (tmp_path / "policy.onnx").read_bytes()


def test_the_command_exports_a_stored_policy(make_run, tmp_path):
    run = make_run("random_policies:RandomVector-v0", fnn__learn_unsure=False, shaping__beta_a=0.9)
    policy, path = build_random_policy(run.manifest), tmp_path / "policy.onnx"
    weights = join_policy_weights(export_weights(policy.network), export_weights(policy.fnn))
    ArtifactSeries(run.store, "policy", PolicyHeader).put(
        1, 1, PolicyHeader(epoch=1, version=1, steps=1, updates=1), weights
    )
    result = CliRunner().invoke(app, ["export", str(run.location.run_directory), str(path)], catch_exceptions=False)
    assert result.output == f"Wrote {path}\n"
    assert_same_actions(freshrl.load_policy(run.location.run_directory), path)


@pytest.mark.parametrize(
    ("env_name", "settings", "env_fields"),
    [
        ("bowling", {}, {}),
        ("skiing", {"view__color": False, "view__size": 84}, {}),
        ("MiniGrid-Fetch-5x5-N2-v0", {}, {}),
        ("random_policies:RandomFloatImage-v0", {"view__size": 44}, {}),
        ("random_policies:RandomNested-v0", {}, {}),
        ("random_policies:RandomIndex-v0", {}, {}),
        ("random_policies:RandomTorque-v0", {}, {"vector_offsets": [0, 1e9, 0, 0]}),
    ],
)
def test_the_exported_preprocessing_differs_only_by_the_rounding_of_pixels(env_name, settings, env_fields):
    spec = update_env_spec(make_manifest(env_name, **settings), **env_fields).state_spec
    codec, observations = SpaceCodec(spec), SyncVectorEnv([lambda: make_raw_env(spec.env)]).reset(seed=0)[0]
    frames = FrameEncoder(codec)(
        {path: torch.tensor(entry) for path, entry in get_entries(observations, codec).items()}
    )
    for name, expected in codec.encode_observations(codec.split_observation(observations)[0]).items():
        np.testing.assert_allclose(frames[name], expected, atol=name == "image", rtol=0)


def test_a_wrong_file_name_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    policy = build_random_policy(make_manifest())
    with pytest.raises(freshrl.FreshError, match=r"ends in \.onnx"):
        export_onnx(policy, tmp_path / "labels.csv")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(freshrl.FreshError, match=r'pip install "freshrl\[onnx\]"'):
        export_onnx(policy, tmp_path / "policy.onnx")

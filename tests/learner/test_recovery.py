"""A learner neither stores weights that are not finite nor silently loses trained ones."""

import dataclasses

import numpy as np
import pytest

import freshrl
from advised_agents import build_target_fnn
from command_line import run_cli
from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.agents.trust import TOP_LEVEL
from freshrl.contracts import object_keys
from freshrl.contracts.array_dict import VECTOR
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader
from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.messages import ChunkReady
from freshrl.contracts.serialization import serialize_arrays
from freshrl.inference.policy import Policy
from freshrl.learner.service import LearnerService
from freshrl.networks.weights import export_weights
from freshrl.storage.artifacts import ArtifactSeries
from in_process_run import collect_random_chunks, make_manifest


@pytest.fixture
def trained_run(make_run):
    run = make_run("toy_envs:Rewarded-v0")
    for key in run.store_random_chunks(2):
        run.bus_client.send(ChunkReady(key=key))
    run.step_services(run.learner, until=lambda: run.learner.trainer.update_count)
    run.learner.close()
    return run


def corrupt_series(store, *series):
    for key in (key for prefix in series for key in store.list_keys(prefix)):
        store.put(key, store.get(key)[:-9])


def test_a_run_whose_only_checkpoint_is_corrupt_resumes_from_the_newest_policy(trained_run):
    corrupt_series(trained_run.store, "checkpoint")
    resumed_learner, expected = (
        LearnerService(trained_run.create_service_context(), trained_run.run_stats, 2, trained_run.rng),
        trained_run.learner.trainer,
    )
    assert resumed_learner.trainer.update_count == expected.update_count
    np.testing.assert_equal(export_weights(resumed_learner.trainer.online_network), expected.export_policy())


def test_a_run_without_intact_weights_refuses_to_resume(trained_run):
    corrupt_series(trained_run.store, "checkpoint", "policy")
    result = run_cli(
        "run", "toy_envs:Rewarded-v0", "--dir", trained_run.location.run_directory, "--steps=1", "--unscored"
    )
    assert result.returncode == 1 and "every checkpoint and policy is missing, damaged" in result.stderr
    assert "Resuming" not in result.stdout


def test_weights_that_are_not_finite_are_never_stored(trained_run):
    series, stored_keys = (
        ArtifactSeries(trained_run.store, "policy", PolicyHeader),
        trained_run.store.list_keys("policy"),
    )
    with pytest.raises(InvalidDataError, match="not finite in weight"):
        series.put(1, 99, series.read_latest().header, {"weight": np.float32([1, np.inf])})
    assert trained_run.store.list_keys("policy") == stored_keys


def test_stored_weights_that_are_not_finite_are_never_loaded(trained_run):
    intact = ArtifactSeries(trained_run.store, "policy", PolicyHeader).read_latest()
    arrays = {name: array * np.nan for name, array in intact.arrays.items()}
    trained_run.store.put(
        object_keys.format_artifact_key("best", 1, 99), serialize_arrays(intact.header, arrays, compress=False)
    )
    policy = freshrl.load_policy(trained_run.location.run_directory)
    np.testing.assert_equal(export_weights(policy.network), intact.arrays)


def test_a_stored_chunk_with_a_nan_observation_is_excluded_from_replay(rng):
    manifest = make_manifest("toy_envs:Rewarded-v0")
    [chunk] = collect_random_chunks(manifest, 1, rng)
    with pytest.raises(InvalidDataError, match="not finite"):
        OffPolicyTrainer(create_agent(manifest.state_spec, manifest.settings), rng).replay.validate_chunk(
            dataclasses.replace(chunk, frames={VECTOR: chunk.frames[VECTOR] * np.nan})
        )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_an_update_that_overflows_is_skipped(rng, device):
    manifest = make_manifest("toy_envs:Rewarded-v0")
    learner, (chunk, extreme_chunk) = (
        OffPolicyTrainer(create_agent(manifest.state_spec, manifest.settings), rng),
        collect_random_chunks(manifest, 2, rng),
    )
    learner.add_chunk("ordinary", chunk)
    learner.update()
    extreme_chunk.frames[VECTOR][5] = 3e38
    learner.add_chunk("extreme", extreme_chunk)
    initial_bias = export_weights(learner.online_network)["heads.bias"]
    for _ in range(40):
        learner.update()
    assert [name for name, array in learner.export_checkpoint().items() if not np.isfinite(array).all()] == []
    assert (export_weights(learner.online_network)["heads.bias"] != initial_bias).any()


def test_a_restarted_learners_first_policy_includes_the_fnn(make_run):
    run = make_run()
    header = FnnHeader(version=1, revision=1, action_labels=5, state_labels=0)
    weights = export_weights(build_target_fnn(run.manifest, action_offset=0))
    ArtifactSeries(run.store, "fnn", FnnHeader).put(1, 1, header, weights)
    assert run.learner.trainer.update_count == 0
    assert Policy.load(run.manifest, run.store, "last").trust_level == TOP_LEVEL

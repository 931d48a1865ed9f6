"""What a user's environment returns is validated and copied before anything is stored."""

import numpy as np
import pytest
from structlog.testing import capture_logs

from faulty_envs import UNIX_TIME
from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.actor.segment_builder import capture_snapshot
from freshrl.agents.registry import create_agent
from freshrl.contracts.array_dict import VECTOR, stack_arrays
from freshrl.contracts.errors import FreshError
from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.messages import RecordingRequest
from freshrl.contracts.serialization import split_blobs
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.inspection import inspect_env
from freshrl.evaluation.episodes import EpisodeEvaluator
from freshrl.inference.policy import Policy
from freshrl.networks.inputs import NetworkInputs
from freshrl.replay.buffer import ReplayBuffer
from in_process_run import make_manifest


def make_env_manifest(name, **arguments):
    env_spec = inspect_env(f"faulty_envs:{name}-v0", arguments)
    template = make_manifest("toy_envs:ContinuousBandit-v0") if env_spec.bounds else make_manifest()
    return template.model_copy(update={"env": env_spec})


def collect_chunk(manifest, rng, *, include_privileged_state=False):
    chunk, recordings = RolloutWorker(manifest, rng).collect_chunk(
        RecordingRequest(include_privileged_state=include_privileged_state)
    )
    ReplayBuffer(manifest.state_spec, manifest.settings.learner.replay_steps).validate_chunk(chunk)
    return chunk, recordings


def get_snapshots(recording):
    return [StepSnapshot.from_bytes(data) for data in split_blobs(recording.snapshots, recording.snapshot_ends)]


def run_episodes(manifest, episode_count):
    network = create_agent(manifest.state_spec, manifest.settings).build_network()
    return EpisodeEvaluator(manifest).run_episodes(Policy(manifest, network), range(episode_count))


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("NanObservation", "observation with nan at index 0"),
        ("InfObservation", "observation with 1e+39 at index 1"),
        ("ShortObservation", "shape (4,); expected numbers of shape (5,)"),
        ("NanBesideImage", "observation with nan at index 0"),
        ("NanReward", "reward=nan"),
        ("MissingReward", "reward=None"),
        ("VectorReward", "reward=array([1., 1.])"),
    ],
)
def test_an_invalid_value_is_reported_and_drops_only_the_rest_of_its_episode(rng, name, expected_message):
    with capture_logs() as logs:
        chunk, _ = collect_chunk(make_env_manifest(name), rng)
    assert logs and all(expected_message in entry["reason"] for entry in logs)
    assert chunk.is_transition.sum() == 128 - len(logs)
    assert all(episode.steps == 25 for episode in chunk.header.episodes)


def test_an_episode_whose_seed_always_fails_is_scored_on_another_seed():
    outcomes = run_episodes(make_env_manifest("NanReward"), 16)
    assert [(outcome.is_finished, outcome.steps) for outcome in outcomes] == [(True, 25)] * 16
    assert any(outcome.error_count >= 2 for outcome in outcomes)


def test_an_episode_that_fails_on_every_seed_is_reported_as_env_error():
    [outcome] = run_episodes(make_env_manifest("NanBesideImage"), 1)
    assert (outcome.end_reason, outcome.steps, outcome.error_count) == ("env_error", 8, 10)


def test_an_invalid_terminal_observation_keeps_the_terminal_reward(rng):
    chunk, _ = collect_chunk(make_env_manifest("NanTerminalObservation"), rng)
    assert chunk.reward[chunk.terminated].tolist() == [-7] * 4 and np.isfinite(chunk.frames[VECTOR]).all()


def test_arrays_with_one_element_are_read_as_scalars(rng):
    chunk, _ = collect_chunk(make_env_manifest("ArrayValues"), rng)
    rows = np.flatnonzero(chunk.is_transition)
    assert (
        len(rows) == 128
        and (chunk.reward[rows] == (chunk.action[rows] == chunk.frames[VECTOR][rows, :3].argmax(1))).all()
    )


def test_observations_in_a_reused_buffer_are_copied(rng):
    for recording in collect_chunk(make_env_manifest("SharedBuffer"), rng)[1]:
        snapshots = get_snapshots(recording)[: len(recording.actions)]
        assert (recording.frames[VECTOR] == [snapshot.observation for snapshot in snapshots]).all()


def test_actions_that_the_environment_changes_in_place_are_stored_unchanged(rng):
    chunk, _ = collect_chunk(make_env_manifest("InPlaceAction"), rng)
    assert chunk.is_transition.sum() == 128 and np.abs(chunk.action).max() == np.float32(0.1)


@pytest.mark.parametrize("layout", ["vector", "integer", "dict", "image"])
def test_small_changes_in_large_values_reach_the_networks_and_teachers(layout):
    runner = EpisodeRunner(make_env_manifest("LargeValues", layout=layout).state_spec, seed=0)
    features_by_light = {}
    for _ in range(20):
        runner.step(0)
        light, inputs = runner.env.unwrapped.light, NetworkInputs(stack_arrays([runner.state]))
        features_by_light[light] = inputs[VECTOR][0, -1, :3].numpy()
        snapshot = StepSnapshot.from_bytes(capture_snapshot(runner, is_privileged=True).to_bytes())
        assert (snapshot.parts[1] if layout == "image" else snapshot.observation).tolist()[light] == UNIX_TIME + 1
    assert (features_by_light[1] - features_by_light[0]).tolist() == [-1, 1, 0]


def test_training_seeds_fit_int32(rng):
    assert collect_chunk(make_env_manifest("Int32Seed"), rng)[0].is_transition.sum() == 128


@pytest.mark.parametrize("method", ["__init__", "reset", "render"])
def test_an_environment_that_fails_outside_step_is_replaced(rng, method):
    manifest = make_env_manifest("FailingMethod", method=method)
    assert collect_chunk(manifest, rng)[0].is_transition.sum() >= 126
    assert all(outcome.is_finished for outcome in run_episodes(manifest, 6))


def test_a_blocked_step_times_out_and_its_environment_is_replaced(rng):
    manifest = make_env_manifest("Blocking", period=100)
    manifest = manifest.model_copy(update={"env": manifest.env.model_copy(update={"timeout_seconds": 0.5})})
    with capture_logs() as logs:
        assert collect_chunk(manifest, rng)[0].is_transition.sum() == 127
    assert "timed out: step() did not return" in logs[0]["reason"]


def test_the_timeout_grows_for_a_step_that_is_slow_in_every_episode():
    manifest = make_env_manifest("SlowLastStep")
    manifest = manifest.model_copy(update={"env": manifest.env.model_copy(update={"timeout_seconds": 0.5})})
    assert run_episodes(manifest, 1)[0].is_finished


def test_rgb_frames_of_changing_size_fit_one_clip(rng):
    for recording in collect_chunk(make_env_manifest("ChangingRenderSize"), rng)[1]:
        assert {snapshot.picture.shape for snapshot in get_snapshots(recording)} == {(20, 30, 3)}


def test_any_info_reaches_a_teacher_as_json():
    info = StepSnapshot.from_bytes(
        capture_snapshot(
            EpisodeRunner(make_env_manifest("UnusualInfo").state_spec, seed=0), is_privileged=True
        ).to_bytes()
    ).info
    assert (info["raw"], info["text"], info["[1, 2]"]) == ("\\xff\x00", "\\udc80", ["\\xfe"])
    assert info["array"] == [[1, 0], [0, 1]]


@pytest.mark.parametrize("action_count", [2, 3])
def test_action_names_are_not_taken_from_inside_an_action_wrapper(action_count):
    assert make_env_manifest("RemappedActions", action_count=action_count).env.actions == ["0", "1", "2"][:action_count]
    assert make_env_manifest("NamedActions").env.actions == ["LEFT", "MIDDLE", "RIGHT"]


def test_rendering_a_single_color_is_rejected_unless_it_is_temporary():
    with pytest.raises(FreshError, match=r"renders only the color \(0, 0, 0\)"):
        make_env_manifest("BlankRender")
    assert make_env_manifest("BlankRender", blank_steps=20).env.observation_shapes == {VECTOR: (5,)}


@pytest.mark.parametrize("driver", [None, "dummy"])
def test_highway_env_renders_without_a_display(monkeypatch, driver):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    if not driver:
        monkeypatch.delenv("SDL_VIDEODRIVER")
    assert EpisodeRunner(make_manifest("highway_env:highway-fast-v0").state_spec, seed=0).render().std() > 10

import gymnasium as gym
import numpy as np
import pytest

from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS
from freshrl.contracts.errors import FreshError
from freshrl.envs.atari import AtariWrapper
from freshrl.envs.config_file import load_env_spec
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.factory import make_env
from freshrl.envs.preprocessing import build_states, preprocess_observation
from in_process_run import make_manifest


def test_episodes_begin_with_1_to_30_noop_frames_and_a_step_is_4_frames():
    env, start_frames = make_env(load_env_spec("bowling")), set()
    env.reset(seed=0)
    for _ in range(300):
        env.reset()
        start_frames.add(start_frame := env.unwrapped.ale.getEpisodeFrameNumber())
    assert start_frames == set(range(1, 31))
    env.step(0)
    assert env.unwrapped.ale.getEpisodeFrameNumber() == start_frame + 4
    assert env.unwrapped.ale.getFloat("repeat_action_probability") == 0


def test_the_fast_path_matches_a_wrapped_environment(rng):
    env_spec = load_env_spec("skiing")
    inner_env = gym.wrappers.RecordEpisodeStatistics(
        gym.make(env_spec.env_id, frameskip=1, repeat_action_probability=0)
    )
    fast_env, wrapped_env, total_reward = make_env(env_spec), AtariWrapper(inner_env, env_spec.actions), 0
    assert (fast_env.reset(seed=3)[0][IMAGE] == wrapped_env.reset(seed=3)[0]).all()
    for action in rng.integers(3, size=60):
        (observation, reward, *_), (expected, expected_reward, *_) = fast_env.step(action), wrapped_env.step(action)
        assert (observation[IMAGE] == expected).all() and reward == expected_reward
        total_reward += reward
    assert inner_env.episode_returns == total_reward < -300


def test_bowling_action_3_is_down():
    runner = EpisodeRunner(make_manifest("bowling").state_spec, seed=0)
    y_positions = []
    for action in 2, 3:
        for _ in range(6):
            runner.step(action)
        y_positions.append(runner.env.unwrapped.ale.getRAM()[40])
    assert y_positions[0] >= 5 and y_positions[1] <= 2


def test_an_environment_that_skips_frames_itself_is_rejected():
    with pytest.raises(FreshError, match="frameskip=1"):
        AtariWrapper(gym.make("ALE/Bowling-v5"), ["NOOP"])


@pytest.mark.parametrize("env_name", ["bowling", "skiing"])
def test_preprocessing_crops_out_the_score(env_name):
    manifest = make_manifest(env_name)
    screen = EpisodeRunner(manifest.state_spec, seed=0).env.observation[IMAGE]
    without_score = screen.copy()
    without_score[:32] = 0
    frame, expected = (preprocess_observation({IMAGE: image}, manifest.state_spec) for image in (screen, without_score))
    assert (frame[IMAGE] == expected[IMAGE]).all()


def test_states_rebuilt_from_a_recording_equal_the_observed_states(rng):
    manifest = make_manifest("skiing", view__frames=3)
    runner, states, actions = EpisodeRunner(manifest.state_spec, seed=0), [], rng.integers(3, size=12).tolist()
    for action in actions:
        states.append(runner.state)
        runner.step(action)
    frames = {IMAGE: np.stack([state[IMAGE][-1] for state in states])}
    rebuilt = build_states(np.arange(12), frames, actions, manifest.state_spec)
    assert (rebuilt[IMAGE] == [state[IMAGE] for state in states]).all()
    assert (rebuilt[PAST_ACTIONS] == [state[PAST_ACTIONS] for state in states]).all()


@pytest.mark.parametrize(("action", "expects_stall"), [(0, True), (1, False)])
def test_bowling_without_fire_is_truncated_as_a_stall(action, expects_stall):
    runner = EpisodeRunner(make_manifest("bowling").state_spec, seed=0, stall_steps=200)
    for _ in range(200):
        runner.step(action)
    assert (runner.is_stalled, runner.truncated, runner.terminated) == (expects_stall, expects_stall, False)


@pytest.mark.parametrize(
    ("env_name", "expected_steps", "expects_zero_reward"),
    [("ALE/MontezumaRevenge-v5", 2000, True), ("skiing", 400, False)],
)
def test_a_stall_is_detected_despite_a_looping_background_or_a_time_penalty(
    env_name, expected_steps, expects_zero_reward
):
    runner = EpisodeRunner(make_manifest(env_name).state_spec, seed=0, stall_steps=200)
    while not runner.is_done:
        runner.step(int(env_name == "skiing"))
    assert (runner.is_stalled, runner.step_count, runner.stall_detector.has_zero_reward) == (
        True,
        expected_steps,
        expects_zero_reward,
    )


def test_an_atari_env_spec_has_the_emulator_action_names():
    env_spec = load_env_spec("ale_py:ALE/Freeway-v5")
    assert (env_spec.env_id, env_spec.actions) == ("ALE/Freeway-v5", ["NOOP", "UP", "DOWN"])


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("toy_envs:UnboundedAction-v0", "a bounded Box"),
        ("toy_envs:SequenceObservation-v0", "observation space Sequence"),
    ],
)
def test_an_unsupported_environment_is_rejected_with_the_reason(name, expected_message):
    with pytest.raises(FreshError, match=expected_message):
        load_env_spec(name)


@pytest.mark.parametrize("env_name", ["bowling", "skiing", "ALE/Seaquest-v5"])
def test_a_seeded_reset_of_a_used_emulator_equals_reloading_the_rom(rng, env_name):
    restoring_env, reloading_env = make_env(load_env_spec(env_name)).env, make_env(load_env_spec(env_name)).env
    assert restoring_env._initial_state
    reloading_env._initial_state = None
    for seed in 1, 2:
        assert (restoring_env.reset(seed=seed)[0] == reloading_env.reset(seed=seed)[0]).all()
        for action in rng.integers(3, size=60):
            assert (restoring_env.step(action)[0] == reloading_env.step(action)[0]).all()
        assert (restoring_env.unwrapped.ale.getRAM() == reloading_env.unwrapped.ale.getRAM()).all()

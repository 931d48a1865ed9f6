"""Observation and action spaces, as the networks and teachers see them."""

import enum
import zlib

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Text, Tuple

from freshrl import FreshError, Opinion
from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.contracts.array_dict import IMAGE, VECTOR
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.settings import ObservationSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.actions import build_user_action_space, to_network_action, to_user_action
from freshrl.envs.description import describe_observation, describe_unnamed_actions
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.factory import make_env
from freshrl.envs.inspection import inspect_env
from freshrl.envs.observation_converter import TEXT_FEATURES, ObservationConverter, encode_text
from freshrl.evaluation.episodes import EpisodeEvaluator
from freshrl.inference.policy import Policy
from freshrl.teachers.base import resolve_good_actions
from in_process_run import collect_random_chunks, make_manifest
from space_envs import SpaceEnv

PIXELS = np.random.default_rng(0).integers(256, size=(32, 40, 6), dtype=np.uint8)
RGB, GRAY = PIXELS[..., :3], PIXELS[..., 0]


def make_image_space(shape):
    return Box(0, 255, shape, np.uint8)


@pytest.fixture
def inspect_spaces(monkeypatch):
    def inspect_stored_spec(keys=None, **attributes):
        for name, value in attributes.items():
            monkeypatch.setattr(SpaceEnv, name, value, raising=False)
        return EnvSpec.model_validate_json(inspect_env("space_envs:SpaceEnv", observation=keys).model_dump_json())

    return inspect_stored_spec


@pytest.mark.parametrize(
    ("observation", "bounds", "expected_image"),
    [
        pytest.param(RGB.transpose(2, 0, 1), (0, 255), RGB, id="channels first"),
        pytest.param(PIXELS[..., :4], (0, 255), PIXELS[..., :4], id="RGBA"),
        pytest.param(RGB / 255, (0, 1), RGB, id="float"),
        pytest.param(RGB / 127.5 - 1, (-1, 1), RGB, id="signed float"),
        pytest.param(GRAY.astype(np.uint16) * 10, (0, 2550), np.dstack([GRAY] * 3), id="depth"),
        pytest.param(np.full((32, 40), 4.0), (0, np.inf), np.full((32, 40, 3), 204), id="unbounded depth"),
        pytest.param(PIXELS.transpose(2, 0, 1), (0, 255), PIXELS, id="gray stack"),
        pytest.param(np.stack([RGB, PIXELS[..., 3:]]), (0, 255), PIXELS, id="RGB stack"),
        pytest.param(PIXELS.transpose(2, 0, 1).reshape(2, 3, 32, 40), (0, 255), PIXELS, id="channels-first stack"),
    ],
)
def test_image_becomes_uint8_with_channels_last(inspect_spaces, observation, bounds, expected_image):
    space = Box(*bounds, observation.shape, observation.dtype)
    spec = inspect_spaces(observation_space=space, observation=observation)
    for converted in make_env(spec).reset()[0], ObservationConverter(spec).convert(observation):
        assert converted.keys() == {IMAGE} and converted[IMAGE].dtype == np.uint8
        np.testing.assert_array_equal(converted[IMAGE], expected_image)


@pytest.mark.parametrize("space", [Box(0, 1, (30, 20)), Box(-np.inf, np.inf, (32, 32)), make_image_space((7, 7, 3))])
def test_small_or_unbounded_array_remains_features(inspect_spaces, space):
    spec = inspect_spaces(observation_space=space, observation=space.sample())
    assert spec.observation_shapes == {VECTOR: (np.prod(space.shape),)}


def test_gray_image_is_one_plane(inspect_spaces):
    spec = inspect_spaces(observation_space=make_image_space(GRAY.shape), observation=GRAY)
    assert EpisodeRunner(StateSpec(spec, ObservationSettings()), seed=0).state[IMAGE].shape == (2, 60, 60)


def test_nan_pixel_is_an_error(inspect_spaces):
    with pytest.raises(FreshError, match="pixel value nan"):
        inspect_spaces(observation_space=Box(0, 1, (32, 32)), observation=np.full((32, 32), np.nan))


NESTED_SPACE = Dict(
    cameras=Dict(front=make_image_space(RGB.shape), wrist=make_image_space((16, 20))),
    mission=Text(20),
    sensors=Tuple([Discrete(3, start=5), Box(-1, 1, (2,)), OneOf([Discrete(2), Box(0, 1)])]),
)
NESTED_OBSERVATION = {
    "cameras": {"front": RGB, "wrist": GRAY[:16, :20]},
    "mission": "Go <b>",
    "sensors": (6, np.array([0.5, -0.5]), (1, np.array([0.25]))),
}


def test_nested_cameras_text_and_vectors_become_one_image_and_one_vector(inspect_spaces):
    spec = inspect_spaces(observation_space=NESTED_SPACE, observation=NESTED_OBSERVATION)
    runner = EpisodeRunner(StateSpec(spec, ObservationSettings()), seed=0)
    for converted in runner.env.observation, ObservationConverter(spec).convert(NESTED_OBSERVATION):
        assert (converted[IMAGE] == np.dstack([RGB, GRAY[:16, :20].repeat(2, 0).repeat(2, 1)])).all()
        assert converted[VECTOR].tolist() == [*encode_text("Go <b>"), 0, 1, 0, 0.5, -0.5, 1, 0.25, 0.25]
    assert runner.text == "Go <b>"
    assert describe_observation(runner.spec) == (
        "The networks see a 60x60 4-channel image (from cameras.front 32x40x3, cameras.wrist 16x20) and 136 features "
        "(mission as hashed words, sensors.0, sensors.1, sensors.2), in a stack of 2, and the last 8 actions."
    )


def test_observation_key_selects_nested_entries(inspect_spaces):
    spec = inspect_spaces(["cameras.wrist", "sensors"], observation_space=NESTED_SPACE, observation=NESTED_OBSERVATION)
    assert spec.observation_shapes == {IMAGE: (16, 20, 3), VECTOR: (8,)}


def test_text_features_are_stable_and_depend_on_word_order():
    expected_indices = {zlib.crc32(token) % TEXT_FEATURES for token in (b"red", b"key", b"red key")}
    assert set(np.flatnonzero(encode_text("Red  key"))) == expected_indices
    assert (encode_text("red key") != encode_text("key red")).any()


def test_format_1_run_still_flattens_float_images_and_text(inspect_spaces):
    space = Dict(depth=Box(0, 1, (32, 32)), name=Text(3), view=make_image_space(RGB.shape))
    observation = space.sample()
    inspect_spaces(observation_space=space, observation=observation)
    stored = {"name": "old", "env_id": "space_envs:SpaceEnv", "actions": ["0", "1", "2"], "numbers": 1027}
    spec = EnvSpec.model_validate(stored | {"observation_shape": [32 + 36, 40, 3]})  # the features took 36 rows
    converted = make_env(spec).reset()[0]
    assert (converted[IMAGE] == observation["view"]).all()
    assert (converted[VECTOR] == gym.spaces.flatten(space, observation)[:1027].astype(np.float32)).all()


def test_agent_learns_from_the_hue_of_a_channels_first_float_image(rng):
    view = {"view__size": 36, "view__frames": 1, "view__past_actions": 0}
    manifest = make_manifest("space_envs:ColorEnv", **view, learner__discount=0, learner__batch=32)
    trainer = OffPolicyTrainer(create_agent(manifest.state_spec, manifest.settings), rng)
    for index, chunk in enumerate(collect_random_chunks(manifest, 2, rng)):
        trainer.add_chunk(str(index), chunk)
    for _ in range(150):
        trainer.update()
    outcomes = EpisodeEvaluator(manifest).run_episodes(Policy.from_weights(manifest, trainer.export_policy()), range(2))
    assert [outcome.score for outcome in outcomes] == [25] * 2


@pytest.mark.parametrize(
    ("space", "index", "member", "name"),
    [
        (Discrete(3, start=-1), 0, -1, "-1"),
        (Discrete(3, start=1), 1, 2, "2"),
        (MultiDiscrete([2, 3], start=[1, -1]), 3, [2, -1], "2,-1"),
        (MultiDiscrete([[2, 2], [2, 3]]), 5, [[0, 0], [1, 2]], "0,0,1,2"),
        (MultiBinary(3), 6, [1, 1, 0], "1,1,0"),
    ],
)
def test_discrete_action_index_maps_to_a_member_and_back(inspect_spaces, space, index, member, name):
    spec = inspect_spaces(action_space=space)
    (env := make_env(spec)).reset()
    env.step(index)
    assert space.contains(env.unwrapped.last_action) and np.array_equal(env.unwrapped.last_action, member)
    assert build_user_action_space(spec) == space and to_network_action(spec, member) == index
    for best_action in member, np.array(member), name, {tuple(np.ravel(member)), name}:
        assert resolve_good_actions(Opinion(best_action), spec.actions, spec.action_space) == {index}
    with pytest.raises(FreshError, match="a member of the action space"):
        resolve_good_actions(Opinion(np.array(member) + 9), spec.actions, spec.action_space)
    assert "have no names" in describe_unnamed_actions(spec)


@pytest.mark.parametrize("shape", [(), (2,), (2, 3)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_continuous_action_has_the_shape_and_dtype_of_its_box(inspect_spaces, shape, dtype):
    space = Box(np.full(shape, -0.1, dtype), np.full(shape, 0.1, dtype), dtype=dtype)
    spec = inspect_spaces(action_space=space)
    (env := make_env(spec)).reset()
    env.step(action := np.full(len(spec.bounds), 0.1, np.float32))
    for member in env.unwrapped.last_action, to_user_action(spec, action):
        assert space.contains(member) and member.dtype == dtype and (member == space.high).all()
    assert build_user_action_space(spec) == space
    assert resolve_good_actions(Opinion(space.sample()), spec.actions, spec.action_space) is None


@pytest.mark.parametrize(
    ("space", "expected_message"),
    [(MultiBinary(40), "1,099,511,627,776 combinations"), (Dict(a=Discrete(2)), "expected Discrete, MultiDiscrete")],
)
def test_unsupported_action_space_is_rejected(inspect_spaces, space, expected_message):
    with pytest.raises(FreshError, match=expected_message):
        inspect_spaces(action_space=space)


@pytest.mark.parametrize(
    ("attributes", "expected_names"),
    [
        ({"actions": enum.IntEnum("Actions", {"c": 2, "a": 0, "b": 1})}, ["a", "b", "c"]),
        ({"actions": [(0, 1), (1, 0), (1, 1)]}, ["0", "1", "2"]),
        ({"actions": ["UP", "FIRE"], "action_space": MultiBinary(2)}, ["NOOP", "FIRE", "UP", "UP+FIRE"]),
    ],
)
def test_action_names_are_read_from_the_environment(inspect_spaces, attributes, expected_names):
    assert inspect_spaces(**attributes).actions == expected_names

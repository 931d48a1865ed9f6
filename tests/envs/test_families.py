"""Well-known environments, environment functions and `wrappers`."""

import sys
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

from freshrl import FreshError, Opinion
from freshrl.contracts.array_dict import IMAGE, VECTOR
from freshrl.envs.config_file import load_env_spec
from freshrl.envs.factory import make_env, wrap_raw_env
from freshrl.envs.families import find_family
from freshrl.teachers.base import resolve_good_actions
from space_envs import make_wrapped_pong

STANDARD_FAMILY_MODULES = "classic_control", "toy_text", "box2d", "mujoco"


@pytest.fixture
def load_toml(tmp_path):
    def load_text(text):
        (tmp_path / "env.toml").write_text(text)
        return load_env_spec(str(tmp_path / "env.toml"))

    return load_text


def test_every_standard_environment_has_names_and_instructions():
    prefixes = tuple(f"gymnasium.envs.{module}" for module in STANDARD_FAMILY_MODULES)
    specs = {spec.name: spec for spec in gym.registry.values() if str(spec.entry_point).startswith(prefixes)}
    specs.pop("ShortCliff")  # registered by toy_envs
    assert len(specs) >= 27
    for spec in specs.values():
        family = find_family(spec.id)
        assert family.instructions and (family.actions or family.continuous_actions), spec.id
        if family.package != "Box2D":
            space = gym.make(spec.id).action_space
            names = family.continuous_actions if space.shape else family.actions
            assert len(names) == (space.shape[0] if space.shape else space.n), spec.id


@pytest.mark.parametrize(
    ("env_id", "package"),
    [("LunarLander-v3", "Box2D"), ("Hopper-v5", "mujoco"), ("MiniGrid-Empty-5x5-v0", "minigrid")],
)
def test_missing_package_is_named_with_its_install_command(monkeypatch, env_id, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(FreshError, match=rf"^{env_id} requires the package {package}.* pip install"):
        load_env_spec(env_id)


def test_minigrid_codes_become_one_hot():
    spec = load_env_spec("MiniGrid-DoorKey-5x5-v0")
    cells = make_env(spec).reset(seed=0)[0][VECTOR][4 : 4 + 49 * 21].reshape(7, 7, 21)
    codes = np.dstack([part.argmax(2) for part in np.split(cells, [11, 17], axis=2)])
    assert (cells.sum(2) == 3).all() and (codes == gym.make(spec.env_id).reset(seed=0)[0]["image"]).all()
    assert spec.actions[:3] == ["left", "right", "forward"]


@pytest.mark.parametrize(
    ("wrapper", "expected_shapes"),
    [
        ("RGBImgPartialObsWrapper", {IMAGE: (56, 56, 3), VECTOR: (4 + 128,)}),
        ("FullyObsWrapper", {VECTOR: (4 + 16 * 16 * 21 + 128,)}),
        ("ImgObsWrapper", {VECTOR: (7 * 7 * 21,)}),
    ],
)
def test_minigrid_pixels_are_told_from_codes(load_toml, wrapper, expected_shapes):
    spec = load_toml(f'id = "MiniGrid-Empty-16x16-v0"\nwrappers = ["minigrid.wrappers:{wrapper}"]')
    assert spec.observation_shapes == expected_shapes


def test_mujoco_env_renders_the_same_frame_after_another_is_closed():
    spec = load_env_spec("InvertedPendulum-v5")
    with closing(make_env(spec)) as env:
        env.reset(seed=0)
        expected_frame = env.render()
        with closing(make_env(spec)) as other_env:
            other_env.reset(seed=0)
            other_env.render()
        assert expected_frame.any() and (env.render() == expected_frame).all()


def test_function_without_render_mode_renders_and_keeps_its_family():
    spec = load_env_spec("space_envs:make_cart_pole")
    (env := make_env(spec)).reset()
    assert env.render().shape == (400, 600, 3) and (spec.actions, spec.steps_per_second) == (["LEFT", "RIGHT"], 50)
    assert resolve_good_actions(Opinion("1"), spec.actions, spec.action_space) == {1}


def test_names_do_not_apply_beneath_an_action_wrapper():
    assert load_env_spec("space_envs:make_mirrored_cart_pole").actions == ["0", "1"]


def test_wrappers_apply_in_order_with_their_arguments(load_toml):
    spec = load_toml("""id = "CartPole-v1"
    wrappers = [
        { id = "gymnasium.wrappers:RepeatAction", arguments = { num_repeats = 2 } },
        { id = "gymnasium.wrappers:FrameStackObservation", arguments = { stack_size = 3 } },
        "gymnasium.wrappers:FlattenObservation",
        "gymnasium.wrappers:TimeAwareObservation",
    ]""")
    (env := make_env(spec)).reset()
    assert (spec.vector_size, spec.steps_per_second, env.step(0)[1]) == (3 * 4 + 1, 25, 2)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('id = "CartPole-v1"\nwrappers = ["gymnasium.wrappers:Missing"]', "cannot import wrappers="),
        ('id = "CartPole-v1"\nwrappers = ["ClipAction"]', "module:attribute"),
        ('id = "CartPole-v1"\nwrappers = ["gymnasium.wrappers:RepeatAction"]', "RepeatAction raised TypeError"),
        ('id = "CartPole-v1"\nwrappers = ["builtins:str"]', "returned str; expected a gymnasium.Env"),
        ('id = "ALE/Pong-v5"\nwrappers = ["gymnasium.wrappers:AtariPreprocessing"]', "not supported for the Atari id"),
        ('id = "space_envs:make_cart_pole"\narguments.size = 1', "unexpected keyword argument 'size'"),
        ('id = "space_envs:missing"', "has no attribute 'missing'"),
        ('id = "builtins:object"', "returned object; expected one gymnasium.Env"),
    ],
)
def test_invalid_wrapper_or_function_is_rejected_with_the_reason(load_toml, text, expected_message):
    with pytest.raises(FreshError, match=expected_message):
        load_toml(text)


def test_atari_game_observes_ram(load_toml):
    spec = load_toml('id = "ALE/Pong-v5"\narguments.obs_type = "ram"')
    (env := make_env(spec)).reset(seed=0)
    assert (env.step(0)[0][VECTOR] == env.unwrapped.ale.getRAM()).all() and spec.steps_per_second == 15


def test_wrapped_atari_game_keeps_its_wrappers():
    spec = load_env_spec("space_envs:make_wrapped_pong")
    (env := make_env(spec)).reset(seed=0)
    assert env.step(0)[0][IMAGE].shape == (84, 84, 4) and (spec.actions[1], spec.steps_per_second) == ("FIRE", 20)
    with pytest.raises(FreshError, match="is already wrapped"):
        wrap_raw_env(make_wrapped_pong(), load_env_spec("ALE/Pong-v5"))

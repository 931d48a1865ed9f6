"""The environment file's `crop`, `shift`, `mirror` and `examples`."""

import re

import numpy as np
import pytest

from freshrl.contracts.array_dict import IMAGE
from freshrl.contracts.errors import FreshError
from freshrl.envs.config_file import load_env_spec
from freshrl.envs.preprocessing import preprocess_observation
from freshrl.runs.create import create_run
from freshrl.runs.location import RunLocation

IMAGE_ENV = 'id = "toy_envs:SlowImage-v0"\nactions = ["left", "middle", "right"]\n'
CROP = "crop = { top = 2, bottom = 18, left = 0, right = 30 }\n"
SHIFT = "shift = { rows = 3 }\n"
MIRROR = 'mirror = [["left", "right"]]\n'
EXAMPLES = 'examples = [{ after = [["left", 2]], action = "middle", good = true, why = "It is active." }]\n'


@pytest.fixture
def write_env_file(tmp_path):
    def write_text(text):
        (path := tmp_path / "env.toml").write_text(text)
        return str(path)

    return write_text


def test_keys_apply_to_a_custom_image_environment(write_env_file, run_directory):
    manifest = create_run(write_env_file(IMAGE_ENV + CROP + SHIFT + MIRROR + EXAMPLES), run_directory)
    assert (manifest.env.playfield, manifest.env.shift, manifest.env.mirror) == ((2, 18, 0, 30), (3, 0), [2, 1, 0])
    assert len(RunLocation.from_directory(run_directory).open_store().list_keys("examples")) == 1
    image = np.full((20, 30, 3), 255, np.uint8)
    image[2:18] = 0
    assert not preprocess_observation({IMAGE: image}, manifest.state_spec)[IMAGE].any()


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('id = "toy_envs:Rewarded-v0"\n' + CROP, "require an image, but the observation of toy_envs:Rewarded-v0"),
        (IMAGE_ENV + CROP.replace("18", "21"), "bottom=21 left=0 right=30; expected top < bottom <= 20"),
        (IMAGE_ENV + "crop = { top = 2 }", "crop.bottom is missing"),
        (IMAGE_ENV + CROP + "shift.rows = 16", "shift has rows=16 columns=0; expected rows < 16 and columns < 30"),
        (IMAGE_ENV + "shift.rows = -1", "bad value -1 for shift.rows"),
        (IMAGE_ENV + "shift.row = 1", "shift.row is not a known key"),
        (IMAGE_ENV + 'mirror = [["left", "up"]]', "mirror has the unknown action 'up'; expected one of left, middle"),
        (IMAGE_ENV + 'mirror = [["left", "left"]]', "has duplicates; expected each action at most once"),
        ('id = "toy_envs:ImageAndVector-v0"\nmirror = []', "an observation that is only an image"),
        (IMAGE_ENV + EXAMPLES.replace("left", "up"), "examples has the unknown action 'up'"),
        (IMAGE_ENV + EXAMPLES.replace("2", "25"), "examples.0.after=[('left', 25)] reaches the end of the episode"),
        ('id = "toy_envs:ContinuousBandit-v0"\n' + EXAMPLES, "examples requires discrete actions"),
    ],
)
def test_invalid_key_is_rejected_before_the_run_is_created(write_env_file, run_directory, text, expected_message):
    with pytest.raises(FreshError, match=re.escape(expected_message)):
        create_run(write_env_file(text), run_directory)
    assert not run_directory.exists()


@pytest.mark.parametrize(
    ("base_text", "added_text", "expected_message"),
    [
        (IMAGE_ENV, CROP, "crop=None, not (2, 18, 0, 30)"),
        (IMAGE_ENV, SHIFT, "shift=(0, 0), not (3, 0)"),
        (IMAGE_ENV, MIRROR, "mirror=None, not [2, 1, 0]"),
        ('id = "bowling"\n', CROP, "crop=(100, 180, 0, 160), not (2, 18, 0, 30)"),
    ],
)
def test_resuming_with_a_changed_key_is_rejected(
    write_env_file, run_directory, base_text, added_text, expected_message
):
    manifest = create_run(write_env_file(base_text), run_directory)
    with pytest.raises(FreshError, match=re.escape(f"was created with {expected_message}")):
        create_run(write_env_file(base_text + added_text), run_directory)
    assert create_run(write_env_file(base_text), run_directory) == manifest


@pytest.mark.parametrize(
    ("name", "expected"),
    [("bowling", ((100, 180, 0, 160), (0, 0), None)), ("skiing", ((36, 180, 8, 152), (0, 20), [0, 2, 1]))],
)
def test_builtin_file_has_the_values_of_stored_runs(name, expected):
    env_spec = load_env_spec(name)
    assert (env_spec.playfield, env_spec.shift, env_spec.mirror) == expected

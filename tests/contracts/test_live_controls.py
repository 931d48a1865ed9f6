import pytest

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.live_controls import build_control_layout


def build_layout(actions, bounds=None):
    return build_control_layout(EnvSpec(name="test", env_id="test", actions=actions, bounds=bounds))


@pytest.mark.parametrize(
    ("actions", "expected_keys", "idle_action"),
    [
        (["NOOP", "FIRE", "UP", "UPLEFTFIRE"], ["", "Space", "ArrowUp", "ArrowUp ArrowLeft Space"], 0),
        (["PICK UP", "UP", "DROP OFF"], ["Digit1", "ArrowUp", "Digit2"], None),
        (["LANE_LEFT", "IDLE", "FASTER"], ["ArrowLeft", "", "ArrowUp"], 1),
        (["NOOP", "run", "jump", "jump+run"], ["", "Digit1", "Space", "Space Digit1"], 0),
        (["0", "1", "2"], ["Digit0", "Digit1", "Digit2"], None),
    ],
)
def test_keys_follow_from_action_names(actions, expected_keys, idle_action):
    layout = build_layout(actions)
    assert [" ".join(layout.buttons[index].key for index in chord) for chord in layout.chords] == expected_keys
    assert layout.idle_action == idle_action


def test_actions_beyond_the_keys_still_have_buttons():
    keys = [button.key for button in build_layout([str(index) for index in range(40)]).buttons]
    assert len(keys) == 40 and len(set(keys[:34])) == 34 and set(keys[34:]) == {None}


def test_a_continuous_dimension_has_a_button_for_each_bound_that_it_does_not_rest_at():
    layout = build_layout(["steering", "gas", "brake", "gear"], [(-1, 1), (0, 1), (0, 1), (1, 3)])
    assert layout.idle_action == [0, 0, 0, 1]
    assert [(button.key, button.dimension, button.offset) for button in layout.buttons] == [
        ("ArrowLeft", 0, -1),
        ("ArrowRight", 0, 1),
        ("ArrowUp", 1, 1),
        ("ArrowDown", 2, 1),
        ("KeyD", 3, 2),
    ]

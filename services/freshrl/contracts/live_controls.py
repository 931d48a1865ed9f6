"""Derives the buttons and keys of live play from the names of an environment's actions."""

import re
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict

from freshrl.contracts.env_spec import EnvSpec

LEFT, RIGHT, UP, DOWN, SPACE = "ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Space"
JOYSTICK_KEYS = {"UP": UP, "DOWN": DOWN, "LEFT": LEFT, "RIGHT": RIGHT, "FIRE": SPACE}
JOYSTICK_WORD = re.compile("|".join(JOYSTICK_KEYS))
KEYS_BY_WORD = {
    **JOYSTICK_KEYS,
    **dict.fromkeys(["FORWARD", "FASTER", "GAS", "ACCELERATE", "THRUST", "MAIN", "NORTH"], UP),
    **dict.fromkeys(["BACK", "BACKWARD", "SLOWER", "BRAKE", "SOUTH"], DOWN),
    **dict.fromkeys(["COUNTERCLOCKWISE", "WEST"], LEFT),
    **dict.fromkeys(["CLOCKWISE", "EAST"], RIGHT),
    **dict.fromkeys(["JUMP", "SHOOT", "TOGGLE"], SPACE),
}
IDLE_NAMES = {"NOOP", "IDLE", "COAST", "WAIT", "STAY", "NONE"}
SPARE_KEYS = [*(f"Digit{digit}" for digit in "1234567890"), *(f"Key{letter}" for letter in "QWERTYUIOASDFGHJKLZXCVBM")]
"""P and N are the page's own shortcuts."""
AXIS_KEYS = [
    (LEFT, RIGHT),
    (DOWN, UP),
    *((f"Key{pair[0]}", f"Key{pair[1]}") for pair in ["AD", "SW", "JL", "KI", "FH"]),
]


class Button(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    label: str
    key: str | None
    """A `KeyboardEvent.code`. None once all keys are assigned."""
    dimension: int | None = None
    """For continuous actions: the dimension that the button changes."""
    offset: float = 0
    """What it adds to that dimension of `idle_action`."""


class ControlLayout(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    buttons: list[Button]
    chords: list[list[int]] = []
    """For each discrete action: the indices of the buttons that select it when they are held together."""
    idle_action: int | list[float] | None
    """Taken while no button is held. If None, the environment waits for a button."""


def build_control_layout(env: EnvSpec) -> ControlLayout:
    return _build_axes(env.actions, env.bounds) if env.bounds else _build_chords(env.actions)


def _build_chords(names: Sequence[str]) -> ControlLayout:
    idle_action = next((index for index, name in enumerate(names) if name.upper() in IDLE_NAMES), None)
    chords = [[] if index == idle_action else _split_chord(name) for index, name in enumerate(names)]
    labels = list(dict.fromkeys(label for chord in chords for label in chord))
    keys_by_label: dict[str, str] = {}
    for label in sorted(labels, key=lambda label: len(_split_words(label))):  # UP takes precedence over PICK UP
        if (key := _find_key(label)) and key not in keys_by_label.values():
            keys_by_label[label] = key
    keys_by_label |= {label: f"Digit{label}" for label in labels if f"Digit{label}" in SPARE_KEYS}
    spare_keys = (key for key in SPARE_KEYS if key not in keys_by_label.values())
    return ControlLayout(
        buttons=[Button(label=label, key=keys_by_label.get(label) or next(spare_keys, None)) for label in labels],
        chords=[[labels.index(label) for label in chord] for chord in chords],
        idle_action=idle_action,
    )


def _split_chord(name: str) -> list[str]:
    """`UPLEFTFIRE` and `jump+run` each name several buttons."""
    words = JOYSTICK_WORD.findall(name)
    return words if "".join(words) == name else [part for part in name.split("+") if part] or [name]


def _split_words(name: str) -> list[str]:
    return re.findall("[A-Z]+", name.upper())


def _find_key(name: str) -> str | None:
    return next((KEYS_BY_WORD[word] for word in _split_words(name) if word in KEYS_BY_WORD), None)


def _build_axes(names: Sequence[str], bounds: Sequence[tuple[float, float]]) -> ControlLayout:
    """A dimension rests at 0, or at the bound nearest to it, and has a button for each bound that it can move to."""
    idle_action = [min(max(0.0, low), high) for low, high in bounds]
    buttons: list[Button] = []
    for dimension, (name, (low, high), rest) in enumerate(zip(names, bounds, idle_action, strict=True)):
        used_keys, named_key = {button.key for button in buttons}, _find_key(name)
        pairs = [(UP, DOWN)] if named_key == DOWN else [(DOWN, UP)] if named_key == UP else []
        offsets = {f"{name} −": low - rest, f"{name} +": high - rest}
        free_pairs = (
            pair
            for pair in pairs + AXIS_KEYS
            if not any(offset and key in used_keys for key, offset in zip(pair, offsets.values(), strict=True))
        )
        for key, (label, offset) in zip(next(free_pairs, (None, None)), offsets.items(), strict=True):
            if offset:
                buttons.append(Button(label=label, key=key, dimension=dimension, offset=offset))
    return ControlLayout(buttons=buttons, idle_action=idle_action)

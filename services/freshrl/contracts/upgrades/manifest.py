"""Upgrades a manifest from format 1, so that a run keeps the behavior of the version that created it.

A new field of `EnvSpec` or `Settings` needs an entry here, with the value that earlier runs behaved as if they had.
"""

from collections.abc import Callable
from typing import Any

from freshrl.contracts.upgrades.experience import count_feature_rows, get_packed_dtype

ENV_FIELDS_SINCE_FORMAT_1: dict[str, Any] = {
    "arguments": {},
    "wrappers": [],
    "observation_space": None,
    "action_space": None,
    "categories": None,
    "is_grayscale": False,
    "observation": None,
    "bounds": None,
    "image_channels": 3,
    "steps_per_second": None,
    "examples": [],
    "shown_region": None,
    "keep_moving": False,
    "tiled": False,
    "object_rows": False,
    "time_limit": None,
    "rewards_survival": False,
    "timeout_seconds": 10,
    # Format 1 ignored these among the `arguments`.
    "atari": {
        "frameskip": 4,
        "repeat_action_probability": 0,
        "max_num_frames_per_episode": 108_000,
        "max_episode_steps": None,
    },
}
SETTINGS_SINCE_FORMAT_1: dict[str, dict[str, Any]] = {
    "view": {"color": False, "encoder": "", "gate_image": False},
    "actor": {"sigma": 0.2, "search": False, "render_seconds": 0, "chunk_seconds": 0, "loop_epsilon": 0},
    "learner": {
        "update": "ordinary",
        "feedback_discount": 0.9,
        "past_actions": 1,
        "end_return_on_life_loss": False,
    },
    "shaping": {"standstill_charge": 0, "lambda_c": 0.1},
    "fnn": {"shift": 0, "consolidation_updates": 0, "vector_l1": 0, "history_l1": 0},
    "labeling": {"feedback": ["binary"]},
    "crowd": {"overlap": 1, "max_overlap": 3, "gold_share": 0.1, "pass_accuracy": 0.85},
}
ATARI_SCREEN_SIZES = [210, 160], [214, 160], [230, 160], [250, 160]


def apply_upgrade(upgrade: Callable[[dict[str, Any]], dict[str, Any]], stored: Any, subject: str) -> Any:
    """For a model validator: reports a missing or mistyped field of `stored` as a `ValueError`."""
    try:
        return upgrade(stored) if isinstance(stored, dict) else stored
    except (KeyError, IndexError, TypeError) as error:
        raise ValueError(f"{subject} is incomplete: {error!r}") from error


def upgrade_env_spec(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had `observation_shape`, which counted the pixel rows that held the `numbers` beside an image."""
    if "observation_shape" not in stored:
        return stored
    env = ENV_FIELDS_SINCE_FORMAT_1 | stored
    env["vector_offsets"] = env.pop("feature_offsets", None)
    shape, vector_size = env.pop("observation_shape"), env.pop("numbers", 0)
    if len(shape) == 1:
        env |= {"image_size": None, "vector_size": shape[0]}
    else:
        row_count = count_feature_rows(vector_size, shape[1:], get_packed_dtype(env["vector_offsets"]))
        env |= {"image_size": [shape[0] - row_count, shape[1]], "vector_size": vector_size}
    # Stall detection is kept only for Atari: elsewhere it truncated the episodes of correct policies.
    return {"truncate_on_stall": env["image_size"] in ATARI_SCREEN_SIZES and ":" not in env["env_id"]} | env


def upgrade_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    if stored.get("format") != 1 and "observation_shape" not in stored.get("game", ()):
        return stored
    env, settings = upgrade_env_spec(stored["game"]), dict(stored["settings"])
    if env["bounds"] and "standstill_charge" not in settings["shaping"]:
        # Before 0.5.0, which added that setting, `longest_hold` did not apply to continuous actions.
        settings["actor"] = settings["actor"] | {"longest_hold": 1}
    settings["learner"] = settings["learner"] | {
        "algorithm": "ddpg" if env["bounds"] else "dqn",
        "wait_for_fnn": settings["labeling"]["strategy"] == "rounds",
    }
    for section, earlier_values in SETTINGS_SINCE_FORMAT_1.items():
        settings[section] = earlier_values | settings.get(section, {})
    return {"init_from": None, "changes": []} | stored | {"format": 2, "game": env, "settings": settings}

"""Named sets of settings. docs/paper.md says which values the paper gives and which it leaves open."""

from collections import defaultdict
from typing import Any, NamedTuple

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.settings import LearnerSettings, Settings


class AlgorithmChoice(NamedTuple):
    """A preset's `learner.algorithm`, by the kind of action."""

    discrete: str
    continuous: str


PAPER: dict[str, Any] = {
    "view": {
        "size": 84,
        "color": False,
        "crop": False,
        "frames": 4,
        "past_actions": 0,
        "trunk": "nature",
        "centre": False,
        "augment": False,
    },
    "actor": {
        "epsilon_high": 0.1,
        "epsilon_low": 0.1,
        "longest_hold": 1,
        "loop_epsilon": 0,
        "anneal_steps": 1_000_000,
        "guided_share": 0,
        "restart_stalled": False,
        "search": False,
    },
    "learner": {
        "algorithm": AlgorithmChoice(discrete="dqn", continuous="ddpg"),
        "batch": 32,
        "samples_per_step": 8,
        "learning_rate": 6.25e-5,
        "discount": 0.99,
        "end_return_on_life_loss": False,
        "n_step": 1,
        "average_updates": 1,
        "target_period": 2500,
        "replay_steps": 1_000_000,
        "warmup_steps": 50_000,
        "imitation": 0,
        "validation_seconds": 120,
    },
    "shaping": {
        "lambda_a": 0.2,
        "lambda_s": 0.1,
        "beta_a": 1.0,
        "beta_s": 0.02,
        "confidence": "index_spread",
        "game_reward": "clip",
        "game_weight": 1,
        "centre": False,
        "still_below": 0.01,
        "standstill_charge": 0,
    },
    "fnn": {
        "action_heads": 10,
        "state_heads": 10,
        "heads": "deep",
        "mask": "bernoulli",
        "mask_share": 0.5,
        "learn_unsure": False,
        "shift": 0,
        "history_dropout": 0,
        "easy_weight": 1,
        "tolerate_errors": False,
        "weight_decay": 0,
        "vector_l1": 0,
        "history_l1": 0,
        "first_labels": 500,
        "retrain_answers": 300,
        "retrain_seconds": 0,
        "updates_per_answer": 4,
        "consolidation_updates": 0,
    },
    "labeling": {"strategy": "rounds", "state_share": 0.25},
}
PAPER_FNN_SETTINGS_BY_ENV = {"skiing": {"first_labels": 5000}}
"""Where the paper reports another value for one of its environments."""
VECTOR_DEFAULTS: dict[str, Any] = {
    "actor": {"validation_episodes": 96},
    "learner": {"batch": 128, "samples_per_step": 16},
    "shaping": {"game_reward": "raw"},
}
"""For an observation without an image, where updates and episodes are cheap."""
ATARI_DEFAULTS: dict[str, Any] = {"view": {"color": False}}
"""The standard Atari protocol uses gray frames."""
OBJECT_DEFAULTS: dict[str, Any] = {
    "view": {"frames": 1},
    "actor": {"anneal_steps": 3000},
    "learner": {"learning_rate": 1e-3, "samples_per_step": 32, "average_updates": 400},
}
"""With `EnvSpec.object_rows`. Rows do not correspond between frames, and shared weights can be trained faster."""
MIN_DISCOUNT, EPISODE_STEPS_PER_RETURN_STEP = 0.9, 20
DERIVED_SETTINGS = {
    "learner.algorithm",
    "learner.wait_for_fnn",
    "learner.discount",
    "learner.n_step",
    *(
        f"{section}.{name}"
        for defaults in (VECTOR_DEFAULTS, ATARI_DEFAULTS, OBJECT_DEFAULTS)
        for section, values in defaults.items()
        for name in values
    ),
}
"""Settings whose default depends on the environment or on another setting."""


def get_default_settings(env: EnvSpec, *, is_atari: bool = False) -> Settings:
    layers = [
        VECTOR_DEFAULTS if not env.image_size else ATARI_DEFAULTS if is_atari else {},
        OBJECT_DEFAULTS if env.object_rows else {},
        {"learner": {"algorithm": "advised_td3" if env.bounds else "advised_dqn"}},
        {"learner": _compute_horizon_defaults(env.time_limit)} if env.time_limit and env.rewards_survival else {},
    ]
    sections = defaultdict[str, dict[str, Any]](dict)
    for layer in layers:
        for section, values in layer.items():
            sections[section] |= values
    return Settings.model_validate(sections)


def _compute_horizon_defaults(time_limit: int) -> dict[str, float]:
    """The horizon 1 / (1 - γ) is at most the mean number of steps that remain in an episode, `time_limit` / 2.

    Values are bootstrapped past a time limit. If every reward is positive, a longer horizon overestimates the cost of
    a termination, and the policy becomes risk-averse. Elsewhere a short horizon would discount a delayed reward.
    """
    defaults = LearnerSettings()
    return {
        "discount": min(defaults.discount, max(MIN_DISCOUNT, round(1 - 2 / time_limit, 3))),
        "n_step": min(defaults.n_step, max(1, time_limit // EPISODE_STEPS_PER_RETURN_STEP)),
    }


def get_preset(name: str, env_name: str) -> dict[str, Any]:
    if name != "paper":
        raise FreshError(f"unknown preset {name!r}: expected 'paper'")
    return PAPER | {"fnn": PAPER["fnn"] | PAPER_FNN_SETTINGS_BY_ENV.get(env_name.lower(), {})}

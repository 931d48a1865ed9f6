"""Merges --preset, --config, --set and --seed into a run's settings."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from freshrl.agents.registry import is_continuous_algorithm, validate_algorithm
from freshrl.contracts.config_files import describe_validation_error, read_toml
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.presets import AlgorithmChoice, get_default_settings, get_preset
from freshrl.contracts.settings import Settings
from freshrl.fnn_trainer.query_strategies.registry import get_strategy_entry

type SettingOverrides = dict[str, Any]
"""Values by dotted name, such as `learner.batch`."""

CHANGEABLE_SETTINGS = (
    "learner.learning_rate",
    "fnn.learning_rate",
    "shaping.lambda_a",
    "shaping.lambda_s",
    "actor.epsilon_high",
    "actor.epsilon_low",
    "actor.sigma",
    "actor.longest_hold",
    "actor.loop_epsilon",
    "actor.anneal_steps",
    "actor.validation_episodes",
    "actor.validation_steps",
    "actor.search",
    "learner.validation_seconds",
)
"""They may change when a run resumes, because its stored steps, labels and weights stay valid."""
SYNONYMS = {
    "discount": "gamma discount_factor",
    "learning_rate": "lr step_size",
    "batch": "batch_size minibatch_size train_batch_size",
    "replay_steps": "buffer_size replay_size replay_capacity replay_buffer_size memory_size",
    "warmup_steps": "learning_starts min_replay_size start_steps",
    "target_period": "target_update_interval target_update_period target_network_frequency tau",
    "samples_per_step": "replay_ratio train_freq train_frequency gradient_steps utd_ratio",
    "n_step": "n_steps nstep multi_step",
    "algorithm": "algo agent",
    "envs": "n_envs num_envs",
    "frames": "frame_stack n_stack stack_size",
    "epsilon_high": "epsilon eps exploration_final_eps end_e",
    "epsilon_low": "epsilon eps exploration_final_eps end_e",
    "anneal_steps": "exploration_fraction epsilon_decay",
    "sigma": "action_noise exploration_noise",
    "lambda_a": "lambda",
    "lambda_s": "lambda",
    "validation_episodes": "n_eval_episodes eval_episodes",
    "validation_seconds": "eval_freq eval_interval",
}
"""For the last component of a setting's name: its names in other RL libraries."""


def collect_overrides(
    env_name: str,
    preset_name: str | None = None,
    config_path: Path | None = None,
    assignments: Sequence[str] = (),
    seed: int | None = None,
) -> SettingOverrides:
    """Each parameter takes precedence over those before it."""
    overrides = flatten_settings(get_preset(preset_name, env_name)) if preset_name else {}
    if config_path:
        overrides |= flatten_settings(read_toml(config_path))
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise FreshError(f"--set takes KEY=VALUE, not {assignment!r}")
        overrides[name.strip().lower()] = value.strip()
    if seed is not None:
        overrides["seed"] = seed
    return overrides


def build_settings(env_spec: EnvSpec, overrides: SettingOverrides) -> Settings:
    """The settings of a new run. Raises `FreshError` for an algorithm or a strategy that cannot be used."""
    from freshrl.envs.factory import is_atari  # importing the Python API must not load Gymnasium

    settings = apply_overrides(overrides, get_default_settings(env_spec, is_atari=is_atari(env_spec.env_id)))
    validate_algorithm(settings.learner.algorithm, env_spec)
    if get_strategy_entry(settings.labeling.strategy).requires_random_phase:
        return apply_overrides({"learner.wait_for_fnn": True} | overrides, settings)
    return settings


def apply_overrides(overrides: SettingOverrides, base: Settings) -> Settings:
    tree = base.model_dump()
    known_names = flatten_settings(tree).keys()
    for name, value in overrides.items():
        if name not in known_names:
            raise FreshError(f"unknown setting {name!r}: {_suggest_name(name, known_names)}")
        if isinstance(value, AlgorithmChoice):
            value = value.continuous if is_continuous_algorithm(base.learner.algorithm) else value.discrete
        section, _, field = name.rpartition(".")
        (tree[section] if section else tree)[field] = value
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise FreshError(f"invalid settings: {describe_validation_error(error)}") from error


def validate_overrides_match(
    overrides: SettingOverrides, stored_settings: Settings, changeable_names: Collection[str] = ()
) -> None:
    stored = flatten_settings(stored_settings.model_dump())
    requested = flatten_settings(apply_overrides(overrides, stored_settings).model_dump())
    if conflicts := [
        f"{name} is {value}, not {requested[name]}"
        for name, value in stored.items()
        if value != requested[name] and name not in changeable_names
    ]:
        hint = f". Only these can change: {', '.join(changeable_names)}" if changeable_names else ""
        raise FreshError(
            f"these settings of the run are fixed: {'; '.join(conflicts)}. Use another --dir for a new run{hint}"
        )


def flatten_settings(tree: Mapping[str, Any], prefix: str = "") -> SettingOverrides:
    values: SettingOverrides = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            values |= flatten_settings(value, f"{prefix}{name}.")
        else:
            values[f"{prefix}{name}".lower()] = value
    return values


def _suggest_name(name: str, known_names: Collection[str]) -> str:
    section, _, field = name.rpartition(".")
    fields = {field, *(own_field for own_field, synonyms in SYNONYMS.items() if field in synonyms.split())}
    matches = [known_name for known_name in known_names if known_name.rpartition(".")[2] in fields]
    matches = [match for match in matches if match.startswith(f"{section}.")] or matches
    matches = matches or difflib.get_close_matches(name, known_names, n=1)
    return f"did you mean {' or '.join(matches)}?" if matches else "`freshrl settings` lists them"

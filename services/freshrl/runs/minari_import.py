"""Reads the episodes of a Minari dataset as the steps of a run's environment."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np

from freshrl.contracts.array_dict import IMAGE, are_finite
from freshrl.contracts.demonstration_clips import PlayedStep
from freshrl.contracts.errors import FreshError
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.actions import build_user_action_space, to_network_action
from freshrl.envs.factory import is_atari
from freshrl.envs.preprocessing import Action
from freshrl.envs.raw_env import make_raw_env
from freshrl.inference.user_env import create_checked_codec

BLANK_FRAME = np.zeros((16, 16, 3), np.uint8)
"""A dataset has no rendered frames. An observed RGB image stands in for one, and otherwise this."""


class MinariReader:
    def __init__(self, dataset_id: str, spec: StateSpec, *, allow_other_env: bool) -> None:
        """Raises `FreshError` unless the dataset exists on this machine, and has the spaces of `spec`."""
        self._dataset, self._dataset_id, self._env = _load_dataset(dataset_id), dataset_id, spec.env
        action_space, self._emulator_action_names = self._dataset.action_space, None
        if is_atari(spec.env.env_id):
            with closing(make_raw_env(spec.env)) as env:
                if env.action_space == action_space:  # the run may use a subset of these actions
                    self._emulator_action_names = env.get_wrapper_attr("get_action_meanings")()
                    action_space = build_user_action_space(spec.env)
        try:
            self._codec = create_checked_codec(spec, self._dataset.observation_space, action_space)
        except FreshError as error:
            raise FreshError(f"the dataset {dataset_id!r} does not fit this run, because its {error}") from error
        gym_spec: gym.envs.registration.EnvSpec | None = self._dataset.env_spec
        if gym_spec and gym_spec.id != spec.env.env_id.rpartition(":")[2] and not allow_other_env:
            raise FreshError(
                f"the dataset {dataset_id!r} is of {gym_spec.id}, but this run is of {spec.env.env_id}. "
                "The spaces are the same, so --other-env imports it"
            )

    def read_episodes(self, max_count: int | None) -> Iterator[list[PlayedStep]]:
        for index in self._dataset.episode_indices[:max_count]:
            try:
                yield self._convert_episode(*self._dataset.iterate_episodes([index]))
            except (FreshError, OSError, LookupError, ValueError) as error:
                raise FreshError(f"episode {index} of the dataset {self._dataset_id!r} is invalid: {error}") from error

    def _convert_episode(self, episode: Any) -> list[PlayedStep]:
        observations, _ = self._codec.split_observation(episode.observations)
        steps: list[PlayedStep] = []
        for user_observation, user_action in zip(observations[:-1], episode.actions, strict=True):
            observation = self._codec.convert_observation(user_observation)
            if not are_finite(observation | {"action": np.asarray(user_action)}):
                raise FreshError(f"step {len(steps)} has a NaN or infinite value")
            rgb_frame = observation[IMAGE] if IMAGE in observation and self._env.image_channels == 3 else BLANK_FRAME
            text = self._codec.converter.get_text(user_observation)
            steps.append(PlayedStep(observation, self._convert_action(user_action), rgb_frame, text))
        return steps

    def _convert_action(self, user_action: Any) -> Action:
        if self._emulator_action_names:
            if (name := self._emulator_action_names[user_action]) not in self._env.actions:
                raise FreshError(f"it has the action {name}; expected one of the run's {self._env.actions}")
            return self._env.actions.index(name)
        action = to_network_action(self._env, user_action)
        return np.clip(action, *np.transpose(self._env.bounds)) if self._env.bounds else action


def _load_dataset(dataset_id: str) -> Any:
    try:
        import minari
    except ImportError as error:
        raise FreshError("a dataset needs Minari: install freshrl with its `minari` extra") from error
    try:
        minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
        return minari.load_dataset(dataset_id)
    except FileNotFoundError as error:
        raise FreshError(
            f"the dataset {dataset_id!r} is not on this machine: `minari list local` shows those that are, "
            "and `minari download` fetches one"
        ) from error
    except (ImportError, LookupError, OSError, TypeError, ValueError) as error:
        raise FreshError(f"cannot load the dataset {dataset_id!r} (an id looks like name/mine-v0): {error}") from error

"""Applies an `ObservationConverter` to an environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from freshrl.contracts.array_dict import IMAGE, VECTOR, ArrayDict
from freshrl.contracts.env_spec import EnvSpec
from freshrl.envs.observation_converter import ObservationConverter


class ObservationAdapter(gym.ObservationWrapper[ArrayDict, Any, Any]):
    original_observation: Any
    """The latest observation, as the environment returned it."""

    def __init__(self, env: gym.Env[Any, Any], spec: EnvSpec, vector_dtype: type | None = None) -> None:
        super().__init__(env)
        self.converter = converter = ObservationConverter(spec, env.observation_space, vector_dtype)
        self.image_size, self.vector_size = converter.image_size, converter.vector_size
        self.text = ""
        """The text entries of the latest observation."""
        converted: dict[str, gym.Space[Any]] = {}
        if self.image_size:
            converted[IMAGE] = spaces.Box(0, 255, (*self.image_size, converter.image_channels), np.uint8)
        if self.vector_size:
            converted[VECTOR] = spaces.Box(-np.inf, np.inf, (self.vector_size,), np.float64)
        self.observation_space = spaces.Dict(converted)  # type: ignore[assignment]

    def observation(self, observation: Any) -> ArrayDict:
        self.original_observation, self.text = observation, self.converter.get_text(observation)
        return self.converter.convert(observation)

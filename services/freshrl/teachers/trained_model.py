"""A trained Stable-Baselines3 model as a simulated teacher."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from freshrl.contracts.array_dict import IMAGE, VECTOR, ArrayDict
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.serialization import Array
from freshrl.contracts.teacher import Opinion
from freshrl.envs.images import ImageLayout
from freshrl.envs.observation_converter import ObservationConverter, select_entries
from freshrl.envs.space_conversion import Space, to_space_spec


class ModelTeacher:
    """The good action is the one that `model` selects. A state is good if its value is at least `min_value`.

    `normalize` is applied to each observation, as `VecNormalize.normalize_obs` was in training.
    """

    def __init__(
        self, model: Any, *, min_value: float | None = None, normalize: Callable[[Any], Any] | None = None
    ) -> None:
        if not hasattr(model, "predict") or not hasattr(model, "observation_space"):
            raise FreshError(f"model is a {type(model).__name__}; expected a loaded model, such as PPO.load(path)")
        self._model, self._min_value, self._normalize = model, min_value, normalize

    def __call__(self, snapshot: StepSnapshot) -> Opinion:
        observation = restore_observation(snapshot.raw_observation, self._model.observation_space)
        if self._normalize:
            observation = self._normalize(observation)
        action, _ = self._model.predict(observation, deterministic=True)
        if self._min_value is None:
            return Opinion(action)
        return Opinion(action, good_state=self._estimate_value(observation) >= self._min_value)

    def _estimate_value(self, observation: Any) -> float:
        policy = self._model.policy
        tensor, _ = policy.obs_to_tensor(observation)
        if hasattr(policy, "predict_values"):  # PPO, A2C
            value = policy.predict_values(tensor)
        elif hasattr(policy, "q_net"):  # DQN
            value = policy.q_net(tensor).max()
        else:  # SAC, TD3, DDPG
            unit_action = policy(tensor, deterministic=True)
            value = min(policy.critic(tensor, unit_action))
        return float(value.item())


def restore_observation(arrays: ArrayDict, space: Space) -> Any:
    """The inverse of `ObservationConverter.convert`, for a space that is not nested. Images keep 8 bits."""
    spec = EnvSpec(name="", env_id="", actions=[], observation_space=to_space_spec(space))
    converter, entry_spaces, entries = ObservationConverter(spec, space), select_entries(space, None), {}
    sizes = {name: getattr(converter, name) for name in ("image_size", "image_channels", "vector_size")}
    shapes = {name: array.shape for name, array in arrays.items()}
    if shapes != spec.model_copy(update=sizes).observation_shapes:
        raise FreshError(
            f"the model has the observation space {space}, but the run observes {shapes}; "
            "expected a model that was trained on the run's environment, with the same wrappers"
        )
    start = 0
    for path, layout in converter.images.items():
        image = _restore_image(arrays[IMAGE][..., start : (start := start + layout.channel_count)], layout)
        entries[path] = image.astype(entry_spaces[path].dtype)
    start = 0
    for path, feature in converter.features.items():
        entries[path] = spaces.unflatten(entry_spaces[path], arrays[VECTOR][start : (start := start + feature.size)])
    return entries[()] if () in entries else {key: entry for (key,), entry in entries.items()}


def _restore_image(image: Array, layout: ImageLayout) -> Array:
    """image [H, W, channels], which may be enlarged -> `layout.shape`"""
    rows, columns = (
        np.ceil(np.arange(length) * enlarged / length).astype(int)
        for length, enlarged in zip(layout.size, image.shape, strict=False)
    )
    axis, shape = layout.row_axis, layout.shape
    image = image[rows][:, columns].reshape(*layout.size, *shape[:axis], *shape[axis + 2 :])
    image = np.moveaxis(image, (0, 1), (axis, axis + 1))
    if layout.value_range:
        low, high = layout.value_range
        image = low + (image / 255 * (high - low) if math.isfinite(high) else image / (255 - image).clip(0.5))
    return np.asarray(image)

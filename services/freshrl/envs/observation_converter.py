"""Converts any supported observation to a dictionary with an image, a feature vector or both."""

import math
import re
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache, partial, reduce
from itertools import pairwise
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from freshrl.contracts.array_dict import IMAGE, VECTOR, ArrayDict
from freshrl.contracts.env_spec import EnvSpec, ObservationKeys
from freshrl.contracts.errors import FreshError
from freshrl.contracts.serialization import Array
from freshrl.envs.images import ImageLayout, convert_image, find_image_layout, merge_images
from freshrl.envs.space_conversion import Space, build_space, is_text_space

MAX_FEATURES, TEXT_FEATURES = 20_000, 128

type EntryPath = tuple[Any, ...]
"""The keys and indices that lead to an entry of nested Dicts and Tuples. Empty for any other observation."""


class FeatureEntry(NamedTuple):
    encoding: str
    """`flat` is Gymnasium's `flatten`, `one-hot` applies `EnvSpec.categories`, and `text` is `encode_text`."""
    size: int
    encode: Callable[[Any], Any]


class ObservationConverter:
    """A one-dimensional Box keeps its dtype. The returned arrays may alias the observation's own."""

    def __init__(self, spec: EnvSpec, space: Space | None = None, vector_dtype: type | None = None) -> None:
        """`space` is that of the observations, and by default the one that `spec` stores."""
        self.space = space = build_user_observation_space(spec) if space is None else space
        self._vector_dtype = vector_dtype or (np.float64 if spec.vector_offsets else np.float32)
        self._is_plain_vector = isinstance(space, spaces.Box) and len(space.shape) == 1
        self.images: dict[EntryPath, ImageLayout] = {}
        self.features: dict[EntryPath, FeatureEntry] = {}
        for path, entry in select_entries(space, spec.observation).items():
            self._add_entry(path, entry, spec)
        self.vector_size = sum(feature.size for feature in self.features.values())
        if self.vector_size > MAX_FEATURES and not self._is_plain_vector:
            raise FreshError(
                f"the observation space {space} is not supported: it has {self.vector_size:,} features; "
                f"expected at most {MAX_FEATURES:,}. An image that is not uint8 needs a finite lower bound"
            )
        sizes = [layout.size for layout in self.images.values()]
        self.image_size = (max(size[0] for size in sizes), max(size[1] for size in sizes)) if sizes else None
        channel_count = sum(layout.channel_count for layout in self.images.values())
        self.is_grayscale, self.image_channels = channel_count == 1, channel_count if channel_count > 1 else 3

    def convert(self, observation: Any) -> ArrayDict:
        converted = {}
        if self.image_size:
            images = [
                convert_image(np.asarray(get_entry(observation, path)), layout) for path, layout in self.images.items()
            ]
            converted[IMAGE] = merge_images(images, self.image_size)
        if self._is_plain_vector:
            converted[VECTOR] = np.asarray(observation)
        elif self.vector_size:
            parts = [np.asarray(entry.encode(get_entry(observation, path))) for path, entry in self.features.items()]
            with np.errstate(over="ignore"):  # `EnvAdapter` reports the resulting inf
                converted[VECTOR] = np.concatenate(parts, dtype=self._vector_dtype)
        return converted

    def get_text(self, observation: Any) -> str:
        """The text entries, one on each line. Characters that UTF-8 cannot encode are replaced."""
        paths = [path for path, entry in self.features.items() if entry.encoding == "text"]
        return "\n".join(str(get_entry(observation, path)) for path in paths).encode(errors="replace").decode()

    def _add_entry(self, path: EntryPath, space: Space, spec: EnvSpec) -> None:
        layout, is_format_1 = find_image_layout(space), spec.observation_space is None
        if is_categorical(space, spec.categories):
            counts = spec.categories or []
            indices, codes = np.array([(index, code) for index, n in enumerate(counts) for code in range(n)]).T
            size = math.prod((space.shape or ())[:-1]) * sum(counts)
            self.features[path] = FeatureEntry("one-hot", size, partial(_encode_one_hot, indices, codes))
        elif layout and (not is_format_1 or _is_format_1_image(path, layout, self.space)):
            self.images[path] = layout
        elif is_text_space(space) and not is_format_1:
            self.features[path] = FeatureEntry("text", TEXT_FEATURES, encode_text)
        elif _is_flattenable(space):
            self.features[path] = FeatureEntry("flat", spaces.flatdim(space), partial(spaces.flatten, space))
        else:
            raise FreshError(
                f"the observation space {space} is not supported; expected images, text or numbers of a fixed shape"
                + f". Omit {format_path(path)!r} with the `observation` key of an environment file" * bool(path)
            )


def build_user_observation_space(spec: EnvSpec) -> Space:
    """For a run that did not store its observation space: the space of its image or vector, if it has only one."""
    if spec.observation_space:
        return build_space(spec.observation_space)
    if spec.image_size and spec.vector_size:
        raise FreshError(f"this run of {spec.name} did not store its observation space, so it needs an environment")
    if spec.image_size:
        return spaces.Box(0, 255, (*spec.image_size, 3), np.uint8)
    return spaces.Box(-np.inf, np.inf, (spec.vector_size,), np.float64)


def select_entries(space: Space, keys: ObservationKeys) -> dict[EntryPath, Space]:
    """In the order of `space`. A key names a nested entry as `outer.inner`."""
    entries = dict(_iterate_entries(space, ()))
    if keys is None:
        return entries
    selected_keys = {keys} if isinstance(keys, str) else set(keys)
    names = {path: {format_path(path[: index + 1]) for index in range(len(path))} for path in entries}
    if missing_keys := selected_keys.difference(*names.values()):
        raise FreshError(f"the observation space {space} has no key {min(missing_keys)!r}")
    return {path: entry for path, entry in entries.items() if names[path] & selected_keys}


def get_entry(observation: Any, path: EntryPath) -> Any:
    return reduce(getitem, path, observation)


def format_path(path: EntryPath) -> str:
    return ".".join(map(str, path))


def is_categorical(space: Space, categories: list[int] | None) -> bool:
    """True for an integer array whose last axis has one code for each of `categories`."""
    is_integer_array = isinstance(space, spaces.Box) and len(space.shape) > 1 and space.low.dtype.kind in "iu"
    return bool(categories and is_integer_array and space.shape and space.shape[-1] == len(categories))


@lru_cache(maxsize=1024)
def encode_text(text: str) -> Array:
    """The hashing trick (Weinberger et al. 2009) on words, and on pairs of adjacent words, which retain order."""
    words = re.findall(r"\w+|[^\w\s]", text.lower())
    tokens = words + [f"{first} {second}" for first, second in pairwise(words)]
    features = np.zeros(TEXT_FEATURES, np.float32)
    features[[zlib.crc32(token.encode(errors="replace")) % TEXT_FEATURES for token in tokens]] = 1
    return features


def _encode_one_hot(indices: Array, codes: Array, entry: Any) -> Array:
    one_hot: Array = np.asarray(entry)[..., indices] == codes
    return one_hot.ravel()


def _iterate_entries(space: Space, path: EntryPath) -> Iterator[tuple[EntryPath, Space]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield path, space
        return
    for key, entry in space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
        yield from _iterate_entries(entry, (*path, key))


def _is_flattenable(space: Space) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:
        return False


def _is_format_1_image(path: EntryPath, layout: ImageLayout, observation_space: Space) -> bool:
    """A run from format 1 flattens all but a gray or RGB uint8 image, channels last, that is not nested."""
    is_nested = len(path) > isinstance(observation_space, spaces.Dict)
    return not (is_nested or layout.value_range or layout.row_axis) and layout.shape[2:] in ((), (1,), (3,))

"""Exports a run's stored chunks as a Minari dataset."""

import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from freshrl.contracts.array_dict import PAST_ACTIONS, ArrayDict, concatenate_arrays, index_arrays
from freshrl.contracts.errors import FreshError, ObjectNotFoundError
from freshrl.contracts.experience import Chunk
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.serialization import Array
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.actions import build_user_action_space, to_user_action
from freshrl.inference.spaces import build_observation_space, to_public_state
from freshrl.inference.state_wrapper import build_gym_spec
from freshrl.storage.object_store import ObjectStore

STEP_COLUMNS = "action", "reward", "terminated", "truncated", "guided", "epsilon"


class Segment(NamedTuple):
    steps: ArrayDict
    """The `STEP_COLUMNS`, with one row for each step."""
    states: ArrayDict
    """Has one more row, for the state that the last step led to."""


def write_dataset(manifest: RunManifest, chunks: Iterable[Chunk], dataset_id: str) -> tuple[Path, int, int]:
    """Writes to Minari's dataset directory. Returns the path, the number of episodes and the number of steps."""
    try:
        import minari
    except ImportError as error:
        raise FreshError("a dataset needs Minari: install freshrl with its `minari` extra") from error
    # Given a spec, Minari would create the environment, which need not be installed where a run is exported.
    spec, placeholder_env = manifest.state_spec, gym.Env[Any, Any]()
    placeholder_env.spec = build_gym_spec(spec)
    try:
        minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
        with warnings.catch_warnings(action="ignore"):  # one for each optional field that is omitted
            dataset = minari.create_dataset_from_buffers(
                dataset_id,
                [],
                env=placeholder_env,
                observation_space=build_observation_space(spec),
                action_space=build_user_action_space(spec.env),
                algorithm_name="freshrl",
                description=f"{spec.env.env_id}, with the actions {', '.join(spec.env.actions)}",
                jpeg_encoding=False,
            )
    except (TypeError, ValueError) as error:
        raise FreshError(
            f"cannot create the dataset {dataset_id!r} (an id looks like name/mine-v0): {error}"
        ) from error
    path = Path(dataset.storage.data_path).parent
    try:
        for segments in join_episodes(chunks, spec.stack_size):
            dataset.update_dataset_from_buffer(
                [minari.data_collector.EpisodeBuffer(**_build_episode_fields(segments, spec))]
            )
    except BaseException:
        shutil.rmtree(path)
        raise
    return path, dataset.total_episodes, dataset.total_steps


def read_chunks(manifest: RunManifest, store: ObjectStore, keys: Iterable[str]) -> Iterator[Chunk]:
    for key in keys:
        with suppress(ObjectNotFoundError):  # a running learner deletes the oldest
            yield Chunk.from_bytes(store.get(key), manifest.env.vector_size)


def get_chunk_states(chunk: Chunk, rows: Array, stack_size: int) -> ArrayDict:
    return index_arrays(chunk.frames, rows[:, None] + np.arange(1 - stack_size, 1)) | {
        PAST_ACTIONS: chunk.past_actions[rows]
    }


def join_episodes(chunks: Iterable[Chunk], stack_size: int) -> Iterator[list[Segment]]:
    """Groups segments by episode. An episode with a missing segment is split there."""
    incomplete_episodes: dict[str, tuple[int, list[Segment]]] = {}
    for chunk in chunks:
        boundaries = np.flatnonzero(np.diff(np.r_[False, chunk.is_transition])).reshape(-1, 2)
        for index, (start, stop) in enumerate(boundaries.tolist()):
            steps = {name: getattr(chunk, name)[start:stop] for name in STEP_COLUMNS}
            segment = Segment(steps, get_chunk_states(chunk, np.arange(start, stop + 1), stack_size))
            if not chunk.header.origins:
                yield [segment]
                continue
            origin = chunk.header.origins[index]
            expected_step, earlier_segments = incomplete_episodes.pop(origin.episode, (0, []))
            if earlier_segments and expected_step != origin.first_step:
                yield earlier_segments
                earlier_segments = []
            if steps["terminated"][-1] or steps["truncated"][-1]:
                yield [*earlier_segments, segment]
            else:
                incomplete_episodes[origin.episode] = origin.first_step + stop - start, [*earlier_segments, segment]
    yield from (segments for _, segments in incomplete_episodes.values())


def _build_episode_fields(segments: list[Segment], spec: StateSpec) -> dict[str, Any]:
    states = concatenate_arrays(
        [segments[0].states, *(index_arrays(segment.states, np.s_[1:]) for segment in segments[1:])]
    )
    steps = concatenate_arrays([segment.steps for segment in segments])
    steps["truncated"][-1] |= not steps["terminated"][-1]
    actions = [to_user_action(spec.env, action) for action in steps["action"]]
    return {
        "observations": to_public_state(states, spec),
        "actions": np.array(actions, spec.env.user_action_space.dtype),
        "rewards": steps["reward"],
        "terminations": steps["terminated"],
        "truncations": steps["truncated"],
        "infos": {name: np.r_[steps[name][:1], steps[name]] for name in ("guided", "epsilon")},
    }

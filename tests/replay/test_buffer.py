"""The toy environment's observations contain their step and episode indices, so mixed episodes are detectable."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrl.contracts.array_dict import PAST_ACTIONS, VECTOR, index_arrays
from freshrl.contracts.errors import InvalidDataError
from freshrl.replay.buffer import ReplayBuffer
from in_process_run import collect_random_chunks, make_manifest

STEP_COLUMN, EPISODE_COLUMN = 3, 4


@given(
    seed=st.integers(0, 999), stack_size=st.integers(1, 4), n_step=st.integers(1, 5), capacity=st.integers(1000, 1400)
)
def test_states_and_windows_stay_within_one_episode_after_wraparound(seed, stack_size, n_step, capacity):
    rng, manifest = np.random.default_rng(seed), make_manifest(view__frames=stack_size, learner__replay_steps=capacity)
    replay, evicted_keys = ReplayBuffer(manifest.state_spec, capacity), []
    for chunk_index, chunk in enumerate(collect_random_chunks(manifest, 18, rng)):
        evicted_keys += replay.add(str(chunk_index), chunk)[1]
    assert evicted_keys == [str(chunk_index) for chunk_index in range(len(evicted_keys))] != []
    assert replay.transition_count == replay.is_transition.sum() == (18 - len(evicted_keys)) * 4 * 32

    window = replay.get_n_step_indices(replay.sample(300, rng), n_step)
    first_states, last_states = replay.get_states(window.rows[:, 0]), replay.get_states(window.rows[:, -1])
    step_indices, step_counts = first_states[VECTOR][:, -1, STEP_COLUMN], window.is_valid.sum(1)
    assert (first_states[VECTOR][..., EPISODE_COLUMN] == last_states[VECTOR][:, -1:, EPISODE_COLUMN]).all()
    assert (
        first_states[VECTOR][..., STEP_COLUMN] == np.maximum(step_indices[:, None] + np.arange(1 - stack_size, 1), 0)
    ).all()
    assert (last_states[VECTOR][:, -1, STEP_COLUMN] == step_indices + step_counts).all() and step_counts.min() >= 1
    assert (last_states[PAST_ACTIONS][np.arange(300), -step_counts] == replay.action[window.rows[:, 0]]).all()
    assert (
        replay.reward[window.rows[:, 0]] == first_states[VECTOR][np.arange(300), -1, replay.action[window.rows[:, 0]]]
    ).all()
    expected_terminated = (step_indices == 24) & (first_states[VECTOR][:, -1, EPISODE_COLUMN] % 2 == 1)
    assert (replay.terminated[window.rows[:, 0]] == expected_terminated).all()


@pytest.mark.parametrize(
    ("column", "corrupt_column"),
    [
        ("frames", lambda frames: index_arrays(frames, np.s_[:, :2])),
        ("is_transition", np.ones_like),
        ("reward", lambda values: values * np.nan),
        ("action", lambda values: values + 3),
    ],
)
def test_a_malformed_chunk_is_rejected(rng, column, corrupt_column):
    manifest = make_manifest()
    [chunk] = collect_random_chunks(manifest, 1, rng)
    replay = ReplayBuffer(manifest.state_spec, manifest.settings.learner.replay_steps)
    replay.validate_chunk(chunk)
    with pytest.raises(InvalidDataError):
        replay.validate_chunk(replace(chunk, **{column: corrupt_column(getattr(chunk, column))}))

from dataclasses import replace

import numpy as np
import pytest

from freshrl.agents.transition_sampler import TransitionSampler
from in_process_run import collect_random_chunks, make_manifest


@pytest.mark.parametrize("is_enabled", [True, False])
def test_a_chunk_marks_the_five_lost_lives_of_a_breakout_episode(rng, is_enabled):
    manifest = make_manifest(
        "ALE/Breakout-v5", actor__envs=2, actor__chunk_steps=500, learner__end_return_on_life_loss=is_enabled
    )
    [chunk] = collect_random_chunks(manifest, 1, rng)
    rows, last_row = np.array(chunk.header.lost_life_rows, int), np.flatnonzero(chunk.terminated)[0]
    assert (rows <= last_row).sum() == 5 * is_enabled
    assert (last_row in rows) == is_enabled and chunk.is_transition[rows].all()


def test_a_lost_life_ends_the_environments_return_but_not_the_feedbacks(rng, monkeypatch):
    manifest = make_manifest(learner__n_step=3, learner__discount=0.5, learner__feedback_discount=0.5)
    [chunk] = collect_random_chunks(manifest, 1, rng)
    header = chunk.header.model_copy(update={"lost_life_rows": [5]})
    sampler = TransitionSampler(manifest.state_spec, manifest.settings, is_advised=True)
    sampler.add_chunk("key", replace(chunk, header=header, reward=np.full_like(chunk.reward, 10)))
    monkeypatch.setattr(sampler.replay, "sample", lambda count, rng: np.array([2, 4, 5, 6]))
    sample = sampler.sample(4, rng)
    assert sample.r_t[:, 0].tolist() == pytest.approx([1.75, 1.5, 1, 1.75])
    assert sample.discount_t.T.tolist() == [[0.125, 0, 0, 0.125], [0.125, 0.25, 0.5, 0.125]]

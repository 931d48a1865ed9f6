"""Idempotent answers, and their bootstrap masks."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from freshrl.contracts.settings import FnnSettings
from freshrl.labeling.answers import AnswerKey, build_initial_columns, sample_mask
from in_process_run import make_manifest


def test_concurrent_duplicate_answers_count_once(run_location, make_run):
    run = make_run()
    run.enqueue_placeholder_clips(1)
    labeler = run.create_labeler()
    clip = run.task_queue.lease_task(labeler).clip
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: run.submit_answer(labeler, clip, 1, "action", "good"), range(16)))
    assert {progress.labels for progress in results} == {run.labeler_repository.get_answer_counts().labels} == {1}


@pytest.mark.parametrize(("mask", "mean", "variance"), [("bernoulli", 0.5, 0.25), ("exponential", 1, 1)])
def test_masks_follow_their_distribution(mask, mean, variance):
    settings, rng = FnnSettings(mask=mask, mask_share=0.5, state_heads=7), random.Random(0)
    masks = np.array([sample_mask("state", settings, rng) for _ in range(2000)])
    assert masks.shape == (2000, 7)
    assert (masks.mean(), masks.var()) == pytest.approx((mean, variance), rel=0.06)


def test_mask_seed_is_stable_across_releases():
    manifest = make_manifest(fnn__mask="exponential")
    rng = random.Random(f"{manifest.settings.seed} {{'clip': 'c', 'labeler': 7, 'step': 1, 'kind': 'action'}}")
    columns = build_initial_columns(manifest, AnswerKey("c", 7, 1, "action"), is_gold_task=False)
    assert columns["mask"] == sample_mask("action", manifest.settings.fnn, rng)

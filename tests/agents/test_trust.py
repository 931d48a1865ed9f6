"""The weighting of the two terms, and the selection of a trust level from trials."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from advised_agents import make_trials
from freshrl.agents.advice import VARIANCE_UPDATE_RATE, TrustMixer
from freshrl.agents.trust import (
    MAX_WINDOW_TRIALS,
    MIN_LEVEL_TRIALS,
    MIN_WINDOW_TRIALS,
    TOP_LEVEL,
    TRUST_LEVELS,
    WINDOW_STEPS,
    TrustSelector,
    standardize_scores,
)

ALL_LEVELS = range(len(TRUST_LEVELS))


def select_level(trials, current_level=TOP_LEVEL):
    selector = TrustSelector()
    selector.add_trials(trials)
    return selector.select_level(current_level)


def test_mixer_weights_standardized_terms_by_trust():
    mixer = TrustMixer()
    mixer.variances.copy_(torch.tensor([4, 0.25]))  # standardizes the terms (2, 3) to (1, 6)
    mixed = mixer(torch.tensor([2.0, 3]).expand(len(ALL_LEVELS), 1, 2), torch.tensor(ALL_LEVELS))
    assert mixed[:, 0].tolist() == pytest.approx([1 + 5 * trust for trust in TRUST_LEVELS])


def test_mixer_tracks_the_mean_square_of_each_term():
    mixer = TrustMixer()
    for _ in range(2):
        mixer.update_variances(torch.tensor([[[1.0, 2], [-3, -4]]]))
    fraction = 1 - (1 - VARIANCE_UPDATE_RATE) ** 2
    assert mixer.variances.tolist() == pytest.approx([5 * fraction, 10 * fraction])


@pytest.mark.parametrize("scales", [(1000, 1), (1, 1000), (0.01, 50)])
def test_mixer_is_invariant_to_the_scale_of_each_term(scales):
    def mix_terms(terms):
        mixer = TrustMixer()
        mixer.update_variances(terms)
        return mixer(terms, torch.tensor(ALL_LEVELS))

    terms = torch.randn(len(ALL_LEVELS), 3, 2)
    torch.testing.assert_close(mix_terms(terms * torch.tensor(scales)), mix_terms(terms), atol=1e-3, rtol=1e-3)


def test_scores_are_standardized():
    assert standardize_scores(make_trials(0, [2, 4, 4, 4, 5, 5, 7, 9])).tolist() == [-1.5, -0.5, -0.5, -0.5, 0, 0, 1, 2]


def test_scores_that_differ_by_rounding_errors_tie():
    assert standardize_scores(make_trials(0, [0.1 + 0.2, 0.3])).tolist() == [0, 0]


def test_trial_without_a_valid_score_is_a_standard_deviation_below_the_lowest():
    trials = make_trials(0, [-1], has_valid_score=False) + make_trials(0, [-9000, -5000])
    assert standardize_scores(trials).tolist() == pytest.approx([value / 14**0.5 for value in (-4, -1, 5)])


def test_level_with_the_higher_mean_wins_although_its_median_is_lower():
    trials = make_trials(TOP_LEVEL, [29, 29, 29, 5, 5] * 8) + make_trials(0, [25] * 40)
    assert select_level(trials) == 0


def test_trials_are_compared_only_among_similar_exploration_rates():
    trials = [
        trial
        for score, rate in [(100, 0.002), (101, 0.003), (1, 0.3), (0, 0.4)]
        for trial in make_trials(0, [score], exploration_rate=rate)
    ]
    assert standardize_scores(trials).tolist() == [-1, 1, 1, -1]


@pytest.mark.parametrize("current_level", ALL_LEVELS)
def test_level_is_kept_if_all_scores_tie(current_level):
    trials = [trial for level in ALL_LEVELS for trial in make_trials(level, [7] * 5)]
    assert select_level(trials, current_level) == current_level


@pytest.mark.parametrize(
    ("low_level_scores", "expected_level"),
    [
        ([6, 7, 8], 0),
        ([2, 4, 6], TOP_LEVEL),
        ([0, 0, 1000], TOP_LEVEL),
        ([9] * (MIN_LEVEL_TRIALS - 1), TOP_LEVEL),
    ],
    ids=["significant", "not significant", "outlier", "too few trials"],
)
def test_level_changes_only_for_a_significantly_higher_mean(low_level_scores, expected_level):
    assert select_level(make_trials(TOP_LEVEL, [1, 3, 5]) + make_trials(0, low_level_scores)) == expected_level


def test_level_is_kept_until_it_has_been_measured():
    assert select_level(make_trials(0, [9] * 5) + make_trials(1, [0] * 5)) == TOP_LEVEL


def test_level_with_invalid_scores_is_replaced():
    trials = make_trials(TOP_LEVEL, [-1] * 5, has_valid_score=False) + make_trials(1, [-5000] * 5)
    assert select_level(trials) == 1


def test_level_that_was_measured_with_less_exploration_has_no_advantage():
    trials = make_trials(0, [100] * 9, exploration_rate=0.002) + make_trials(0, [0], exploration_rate=0.3)
    trials += make_trials(TOP_LEVEL, [100], exploration_rate=0.002)
    trials += make_trials(TOP_LEVEL, [0] * 9, exploration_rate=0.3)
    assert select_level(trials) == TOP_LEVEL


@pytest.mark.parametrize(
    ("trial_count", "steps", "expected_level"),
    [
        (MIN_WINDOW_TRIALS, 10, 0),
        (MIN_WINDOW_TRIALS, WINDOW_STEPS, TOP_LEVEL),
        (MIN_WINDOW_TRIALS - 5, WINDOW_STEPS, 0),
        (MAX_WINDOW_TRIALS, 10, TOP_LEVEL),
    ],
)
def test_old_trials_are_evicted_from_the_window(trial_count, steps, expected_level):
    trials = make_trials(0, [9] * 5) + make_trials(TOP_LEVEL, [0] * trial_count, steps=steps)
    assert select_level(trials) == expected_level


@given(
    scores_by_level=st.tuples(*[st.lists(st.integers(-20, 20), min_size=1, max_size=10)] * len(ALL_LEVELS)),
    transform=st.sampled_from([lambda score: score / 1000 - 5000, lambda score: 1e6 * score]),
)
def test_z_scores_are_invariant_to_affine_transforms_of_scores(scores_by_level, transform):
    original, transformed = (
        [trial for level, scores in enumerate(scores_by_level) for trial in make_trials(level, map(function, scores))]
        for function in (float, transform)
    )
    assert standardize_scores(transformed) == pytest.approx(standardize_scores(original), abs=1e-4)


@pytest.mark.parametrize(("label_count", "is_outdated"), [(125, False), (126, True)])
def test_trials_of_an_fnn_with_far_fewer_labels_are_discarded(label_count, is_outdated):
    selector = TrustSelector()
    trials = make_trials(0, [9] * 5, label_count=100) + make_trials(TOP_LEVEL, [0] * 5, label_count=100)
    selector.add_trials(trials)
    assert selector.discard_outdated_trials(label_count) == is_outdated
    selector.add_trials(trials)  # they were still in progress
    assert selector.select_level(TOP_LEVEL) == (TOP_LEVEL if is_outdated else 0)


def test_a_restarted_learner_keeps_its_level():
    assert not TrustSelector().discard_outdated_trials(1000)

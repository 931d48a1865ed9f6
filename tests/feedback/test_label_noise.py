import numpy as np
import pytest

from freshrl.feedback.label_noise import estimate_label_noise


def test_error_rate_is_zero_without_disagreement():
    error_rate, error_probabilities = estimate_label_noise(np.array([7, 7, 8, 8, 9]), np.array([1, 1, -1, 0, -1]))
    assert error_rate == 0 and not error_probabilities.any()


def test_votes_multiply_the_odds():
    # 40 pairs, 9 of which disagree, plus the prior's 10: a disagreement rate of 0.18 = 2 x 0.1 x 0.9.
    duplicate_keys = np.array([*np.repeat(np.arange(40), 2), 99])
    error_rate, error_probabilities = estimate_label_noise(duplicate_keys, np.array([1, -1] * 9 + [-1, -1] * 31 + [1]))
    assert error_rate == pytest.approx(0.1)
    assert error_probabilities[[0, 1, 79, 80]] == pytest.approx([0.5, 0.5, 1 / 82, 0.1])


@pytest.mark.parametrize("true_rate", [0.03, 0.1, 0.15])
def test_estimate_recovers_the_error_rate_and_the_flipped_labels(rng, true_rate):
    duplicate_keys = np.repeat(np.arange(2000), 5)
    is_flipped = rng.random(len(duplicate_keys)) < true_rate
    error_rate, error_probabilities = estimate_label_noise(
        duplicate_keys, np.where((duplicate_keys % 2 == 0) != is_flipped, 1, -1)
    )
    assert error_rate == pytest.approx(true_rate, abs=0.01)
    assert ((error_probabilities > 0.5) == is_flipped).mean() > 0.96

"""Estimates each labeler's accuracy from the questions that several labelers answered (Dawid and Skene 1979)."""

import math
from typing import NamedTuple

import numpy as np

from freshrl.contracts.serialization import Array

FULL_WEIGHT_ACCURACY = 0.9
PRIOR_COUNTS = 4.5, 0.5
"""Pseudo-counts of correct and incorrect answers, per labeler and class. A new labeler starts at full weight."""
EM_ITERATIONS = 30


class Votes(NamedTuple):
    """Arrays of shape [votes], with one entry per decided answer. Indices are contiguous from 0."""

    question_index: Array
    labeler_index: Array
    is_good: Array
    """For a comparison: the first segment is preferred."""


class DawidSkeneEstimate(NamedTuple):
    accuracy: Array
    """[labelers, 2]: the probability of a correct answer to a bad question, and to a good one."""
    p_good: Array
    """[questions]: the posterior probability that the true verdict is good."""


def fit_dawid_skene(
    votes: Votes, is_trusted: Array, prior_counts: tuple[float, float] = PRIOR_COUNTS
) -> DawidSkeneEstimate:
    """Expectation-maximization. A vote with `is_trusted` [votes] is the ground truth of its question."""
    question_index, labeler_index, is_good = votes
    trusted_questions, ground_truth = question_index[is_trusted], is_good[is_trusted]
    p_good = np.bincount(question_index, is_good) / np.bincount(question_index)
    for _ in range(EM_ITERATIONS):
        p_good[trusted_questions] = ground_truth
        log_odds = np.full(len(p_good), _logit(p_good.mean()))
        class_accuracies = []
        for true_class, posterior in (0, 1 - p_good[question_index]), (1, p_good[question_index]):
            is_correct = is_good == true_class
            correct_count = np.bincount(labeler_index, posterior * is_correct) + prior_counts[0]
            total_count = np.bincount(labeler_index, posterior) + sum(prior_counts)
            accuracy = np.clip(correct_count / (total_count + 1e-12), 1e-9, 1 - 1e-9)
            class_accuracies.append(accuracy)
            likelihood = np.where(is_correct, accuracy[labeler_index], 1 - accuracy[labeler_index])
            log_odds += (1 if true_class else -1) * np.bincount(question_index, np.log(likelihood))
        p_good = (1 + np.tanh(log_odds / 2)) / 2
    p_good[trusted_questions] = ground_truth
    return DawidSkeneEstimate(np.stack(class_accuracies, 1), p_good)


def compute_agreement(votes: Votes) -> Array:
    """[labelers]: the fraction of other labelers' votes on the same questions that match the labeler's."""
    question_index, labeler_index, is_good = votes
    vote_count = np.bincount(question_index)[question_index]
    good_count = np.bincount(question_index, is_good)[question_index]
    match_count = np.where(is_good, good_count, vote_count - good_count) - 1
    agreement: Array = np.bincount(labeler_index, match_count) / np.bincount(labeler_index, vote_count - 1)
    return agreement


def compute_weight(accuracy: float) -> float:
    """The log-odds of `accuracy` relative to that of `FULL_WEIGHT_ACCURACY`, in [0, 1]. 0 at or below chance level."""
    return min(1, max(0, _logit(accuracy) / _logit(FULL_WEIGHT_ACCURACY)))


def _logit(probability: float) -> float:
    return math.log((probability + 1e-9) / (1 - probability + 1e-9))

from math import log

import numpy as np
import pandas as pd
import pytest
from crowdkit.aggregation import DawidSkene

from freshrl.labeling.quality.dawid_skene import (
    EM_ITERATIONS,
    Votes,
    compute_agreement,
    compute_weight,
    fit_dawid_skene,
)

# Each labeler's probability of a correct answer to a bad question and to a good one.
ACCURACIES = np.array([[0.9, 0.9]] * 5 + [[0.95, 0.7], [0.5, 0.5], [1, 0], [0.1, 0.1]])


@pytest.fixture
def votes(rng):
    truth = rng.random(3000) < 0.4
    question = np.repeat(np.arange(3000), 4)
    labeler = np.concatenate([rng.choice(len(ACCURACIES), 4, replace=False) for _ in truth])
    is_correct = rng.random(len(question)) < ACCURACIES[labeler, truth[question].astype(int)]
    return Votes(question, labeler, truth[question] == is_correct)


@pytest.mark.filterwarnings("ignore:::crowdkit")
def test_estimate_without_a_prior_matches_crowd_kit(votes):
    accuracy, p_good = fit_dawid_skene(votes, np.zeros(len(votes.is_good), bool), prior_counts=(0, 0))
    table = pd.DataFrame(
        {"task": votes.question_index, "worker": votes.labeler_index, "label": votes.is_good.astype(int)}
    )
    reference = DawidSkene(n_iter=EM_ITERATIONS, tol=-np.inf).fit(table)
    assert p_good == pytest.approx(reference.probas_[1].sort_index().to_numpy(), abs=0.001)
    for labeler in 0, 5, 6, 8:
        assert accuracy[labeler] == pytest.approx(
            [reference.errors_.loc[(labeler, verdict), verdict] for verdict in (0, 1)], abs=0.002
        )


def test_estimate_recovers_each_labelers_accuracy(votes):
    assert fit_dawid_skene(votes, np.zeros(len(votes.is_good), bool)).accuracy == pytest.approx(ACCURACIES, abs=0.06)


def test_trusted_votes_override_a_majority():
    votes = Votes(np.repeat(np.arange(40), 3), np.tile([0, 1, 2], 40), np.array([1, 0, 0, 0, 1, 1] * 20, bool))
    # 20 incorrect answers per class, plus the prior's 4.5 correct of 5.
    assert fit_dawid_skene(votes, is_trusted=votes.labeler_index == 0).accuracy[1:] == pytest.approx(4.5 / 25)


def test_agreement_counts_pairs_of_votes():
    votes = Votes(np.array([0, 0, 0, 1, 1]), np.array([0, 1, 2, 0, 2]), np.array([1, 1, 0, 0, 0], bool))
    assert compute_agreement(votes) == pytest.approx([2 / 3, 1 / 2, 1 / 3])


def test_weight_follows_the_log_odds():
    assert [compute_weight(accuracy) for accuracy in (0.1, 0.5, 0.75, 0.99)] == pytest.approx(
        [0, 0, log(3) / log(9), 1]
    )

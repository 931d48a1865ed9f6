from math import log, sqrt

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from freshrl.feedback import confidence, losses


def make_head_probabilities(*actions):
    """Return probabilities [1, K, 4] in which head k is one-hot at `actions[k]`."""
    return torch.eye(4)[list(actions)][None]


def test_action_loss_targets_the_action_if_good_and_the_other_actions_if_bad():
    logits = torch.tensor([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]]).log().expand(2, 2, 3)
    loss = losses.compute_action_loss(logits, torch.tensor([1, 1]), torch.tensor([True, False]))
    assert loss.flatten().tolist() == pytest.approx([-log(0.3), -log(0.1), -log(0.7), -log(0.9)], rel=1e-5)


def test_a_confident_misprediction_has_a_finite_loss_and_gradient():
    logits = torch.tensor([[[200.0, 0, 0]]], requires_grad=True)
    loss = losses.compute_action_loss(logits, torch.tensor([0]), torch.tensor([False])).sum()
    loss.backward()
    assert loss.item() == pytest.approx(200 - log(2))
    assert logits.grad.flatten().tolist() == pytest.approx([1, -0.5, -0.5])


def test_state_loss_is_cross_entropy():
    loss = losses.compute_state_loss(torch.full((2, 1), 0.8).logit(), torch.tensor([True, False]))
    assert loss.flatten().tolist() == pytest.approx([-log(0.8), -log(0.2)], rel=1e-5)


def test_predictions_average_probabilities_rather_than_count_votes():
    assert confidence.pred_action(torch.tensor([[[0.6, 0.4], [0.6, 0.4], [0.0, 1.0]]])).item() == 1
    assert not confidence.pred_state(torch.tensor([[0.6, 0.6, 0.1]])).item()


def test_the_papers_confidence_uses_the_sample_deviation_of_indices():
    # Mean 1, squared deviations 1 + 1 + 4, over K - 1 = 2.
    assert confidence.compute_index_spread_confidence(make_head_probabilities(0, 0, 3)).item() == pytest.approx(
        1 - sqrt(3)
    )
    assert confidence.compute_state_confidence(torch.tensor([[0.2, 0.4, 0.6]])).item() == pytest.approx(0.8)


def test_a_single_head_is_always_confident():
    assert (
        confidence.compute_index_spread_confidence(make_head_probabilities(2)).item()
        == confidence.compute_state_confidence(torch.tensor([[0.3]])).item()
        == 1
    )


@given(st.permutations(range(4)))
def test_agreement_does_not_depend_on_action_order(permutation):
    assert confidence.compute_agreement_confidence(
        make_head_probabilities(0, 0, 3, 0, 1)[..., permutation]
    ).item() == pytest.approx(0.6)


def test_noisy_label_loss_is_the_negative_log_likelihood_under_label_flips():
    # With p = 1, 0.5 and 0, the observed label has the probability 0.9, 0.5 and 0.1.
    loss = losses.apply_label_noise(
        -torch.tensor([[1, 0.5, 1e-9]] * 2).log(), error_probability=torch.tensor([0.1, 0.9])
    )
    assert loss.flatten().tolist() == pytest.approx([0, log(1.8), log(9), log(9), log(1.8), 0], abs=1e-5)


def test_zero_error_probability_preserves_the_loss_and_gradient():
    base_loss = torch.tensor([[0.0, 0.7, 200]], requires_grad=True)
    loss = losses.apply_label_noise(base_loss, error_probability=torch.zeros(1))
    loss.sum().backward()
    assert (loss.tolist(), base_loss.grad.tolist()) == (base_loss.tolist(), [[1, 1, 1]])

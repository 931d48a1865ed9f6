import numpy as np
import pytest
import torch

from freshrl.agents.losses import (
    compute_double_q_target,
    compute_expected_target,
    compute_margin_loss,
    compute_n_step_return,
    compute_surrogate_loss,
)


def test_double_q_target_selects_with_online_and_evaluates_with_target_network():
    online, target = torch.tensor([[1.0, 0], [1, 0]]), torch.tensor([[4.0, 10], [4, 10]])
    assert compute_double_q_target(torch.tensor([1.0, 1]), torch.tensor([0.5, 0]), online, target).tolist() == [3, 1]


def test_the_expected_target_mixes_the_chosen_action_with_the_mean():
    online, target = torch.tensor([[1.0, 0]]), torch.tensor([[4.0, 10]])
    # 1 + 0.5 (0.75 x 4 + 0.25 x 7). The target network's own maximum would give 5.625.
    assert compute_expected_target(torch.ones(1), torch.tensor([0.5]), online, target, alpha=0.25).item() == 3.375


def test_surrogate_loss_assigns_target_to_greedy_action():
    q = torch.tensor([[0.6, 0.0, 0.0]] * 2, requires_grad=True)
    greedy, taken = torch.tensor([0, 0]), torch.tensor([0, 1])
    compute_surrogate_loss(q, greedy, taken, target=torch.ones(2), alpha=torch.full((2,), 0.25)).sum().backward()
    # The explored action's target is 0.75 x 1 + 0.25 x 0.2.
    assert q.grad.flatten().tolist() == pytest.approx([-0.4, 0, 0, -0.4, -0.8, 0])


def test_only_termination_stops_bootstrapping():
    rewards = np.array([[1, 2, 4]] * 3)
    is_valid = np.array([[1, 1, 1], [1, 1, 0], [1, 1, 0]], bool)
    terminated = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 1]], bool)  # the last is another episode's flag
    returns, discounts = compute_n_step_return(rewards, is_valid, terminated, gamma=0.5)
    assert (returns.tolist(), discounts.tolist()) == ([3, 2, 2], [0.125, 0, 0.25])


def test_margin_loss_is_zero_when_advised_action_leads_by_margin():
    q = torch.tensor([[1.0, 0.5], [1.0, 0.9], [1.0, 1.5]])
    assert compute_margin_loss(q, torch.tensor([0, 0, 0]), 0.2).tolist() == pytest.approx([0, 0.1, 0.7])

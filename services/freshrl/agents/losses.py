"""TD targets and losses for Q-learning. B is the batch size, N the steps of a return and A the number of actions."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from freshrl.contracts.serialization import Array


def compute_n_step_return(rewards: Array, is_valid: Array, terminated: Array, gamma: float) -> tuple[Array, Array]:
    """The discounted sum of the valid rewards, and the discount on the next state's value. [B, N] each -> two [B].

    A return that ends at a truncation or at the end of a chunk still bootstraps. One that terminates does not.
    """
    returns = (rewards * is_valid * gamma ** np.arange(rewards.shape[1])).sum(1)
    discounts = gamma ** is_valid.sum(1) * ~(terminated & is_valid).any(1)
    return returns.astype(np.float32), discounts.astype(np.float32)


def compute_double_q_target(r_t: Tensor, discount_t: Tensor, q_t_online: Tensor, q_t_target: Tensor) -> Tensor:
    """The online network selects the action, and the target network evaluates it (van Hasselt et al. 2016). -> [B]"""
    return r_t + discount_t * q_t_target.gather(1, q_t_online.argmax(1, keepdim=True))[:, 0]


def compute_expected_target(
    r_t: Tensor, discount_t: Tensor, q_t_online: Tensor, q_t_target: Tensor, alpha: float
) -> Tensor:
    """The next action is greedy with probability 1 - α, and otherwise uniform (Shani et al. 2019). -> [B]"""
    uniform_target = r_t + discount_t * q_t_target.mean(1)
    return (1 - alpha) * compute_double_q_target(r_t, discount_t, q_t_online, q_t_target) + alpha * uniform_target


def compute_td_loss(q_tm1: Tensor, a_tm1: Tensor, target: Tensor) -> Tensor:
    """q_tm1 [B, A] -> [B]"""
    return F.huber_loss(q_tm1.gather(1, a_tm1[:, None])[:, 0], target, reduction="none")


def compute_surrogate_loss(q_tm1: Tensor, greedy: Tensor, a_tm1: Tensor, target: Tensor, alpha: Tensor) -> Tensor:
    """Trains the greedy action towards the target of the action taken (Shani et al. 2019). -> [B]

    That alone never trains an action that is never greedy. An exploratory action is therefore trained towards the
    target that it would have as the greedy one: its own with probability 1 - α, and otherwise the mean over actions.
    """
    exploratory_target = (1 - alpha) * target + alpha * q_tm1.detach().mean(1)
    return compute_td_loss(q_tm1, greedy, target) + (a_tm1 != greedy) * compute_td_loss(
        q_tm1, a_tm1, exploratory_target
    )


def compute_margin_loss(q: Tensor, expert_action: Tensor, margin: float) -> Tensor:
    """0 if `expert_action` exceeds every other action by `margin` (DQfD, Hester et al. 2018). q [B, A] -> [B]"""
    margins = margin * (1 - F.one_hot(expert_action, q.shape[1]))
    return (q + margins).amax(1) - q.gather(1, expert_action[:, None])[:, 0]

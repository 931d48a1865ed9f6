"""Tabular exploration-conscious Q-learning and its exact fixed points (Shani, Efroni and Mannor 2019).

The agent acts greedily with probability 1 - α, and uniformly otherwise. S is the state count and A the action count.
"""

from typing import NamedTuple

import numpy as np

from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import UpdateRule

CONVERGENCE_TOLERANCE = 1e-12
STEP_SIZE_EXPONENT = 0.7


class Mdp(NamedTuple):
    transitions: Array
    """[S, A, S]. The termination probability is 1 minus the sum over the last axis."""
    rewards: Array
    """[S, A]"""
    gamma: float

    def compute_backup(self, v: Array) -> Array:
        """Bellman backup: v [S] -> q [S, A]."""
        q: Array = self.rewards + self.gamma * self.transitions @ v
        return q


def compute_alpha_greedy_value(q: Array, alpha: float) -> Array:
    """q [S, A] -> v [S]."""
    v: Array = (1 - alpha) * q.max(-1) + alpha * q.mean(-1)
    return v


def solve_alpha_optimal_q(mdp: Mdp, alpha: float) -> Array:
    """Return the Expected update's fixed point [S, A], by value iteration. `alpha=0` gives the ordinary update's."""
    q = np.zeros_like(mdp.rewards)
    while True:
        next_q = mdp.compute_backup(compute_alpha_greedy_value(q, alpha))
        if np.abs(next_q - q).max() <= CONVERGENCE_TOLERANCE:
            return next_q
        q = next_q


def create_surrogate_mdp(mdp: Mdp, alpha: float) -> Mdp:
    """Return the MDP whose dynamics replace the chosen action by a uniform one with probability `alpha`."""
    transitions, rewards = (
        (1 - alpha) * array + alpha * array.mean(1, keepdims=True) for array in (mdp.transitions, mdp.rewards)
    )
    return Mdp(transitions, rewards, mdp.gamma)


def compute_policy_value(policy: Array, mdp: Mdp, alpha: float) -> Array:
    """Return the exact v [S] of `policy`, the greedy action in each state [S], under exploration rate `alpha`."""
    transitions, rewards, gamma = create_surrogate_mdp(mdp, alpha)
    states = np.arange(len(policy))
    return np.linalg.solve(np.eye(len(policy)) - gamma * transitions[states, policy], rewards[states, policy])


def train_q_table(mdp: Mdp, update_rule: UpdateRule, alpha: float, sweep_count: int, rng: np.random.Generator) -> Array:
    """Learn q [S, A] from samples. Each sweep samples one α-greedy transition from every state."""
    q, visit_counts = np.zeros_like(mdp.rewards), np.zeros_like(mdp.rewards)
    state_count, action_count = q.shape
    cumulative_transitions = mdp.transitions.cumsum(-1)
    states = np.arange(state_count)

    def update_q(indices: tuple[Array, Array], target: Array) -> None:
        visit_counts[indices] += 1
        q[indices] += (target - q[indices]) / visit_counts[indices] ** STEP_SIZE_EXPONENT

    for _ in range(sweep_count):
        greedy_actions = q.argmax(1)
        is_exploring = rng.random(state_count) < alpha
        actions = np.where(is_exploring, rng.integers(action_count, size=state_count), greedy_actions)
        # Index `state_count` is the terminal state, whose value is 0.
        next_states = (rng.random((state_count, 1)) >= cumulative_transitions[states, actions]).sum(1)
        v = np.r_[compute_alpha_greedy_value(q, alpha if update_rule == "expected" else 0), 0]
        target = mdp.rewards[states, actions] + mdp.gamma * v[next_states]
        if update_rule == "surrogate":  # the tabular form of `agents.losses.compute_surrogate_loss`
            is_non_greedy = actions != greedy_actions
            non_greedy_target = (1 - alpha) * target + alpha * q.mean(1)
            update_q((states[is_non_greedy], actions[is_non_greedy]), non_greedy_target[is_non_greedy])
            update_q((states, greedy_actions), target)
        else:
            update_q((states, actions), target)
    return q

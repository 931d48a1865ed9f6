import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrl.envs.cliff import START, WIDTH
from freshrl.studies.cliff import dqn
from freshrl.studies.cliff.study import ALPHA, GAMMA, compute_start_value, create_cliff_mdp, trace_greedy_path
from freshrl.studies.cliff.tabular import (
    Mdp,
    compute_policy_value,
    create_surrogate_mdp,
    solve_alpha_optimal_q,
    train_q_table,
)


def create_random_mdp(seed, state_count=4, action_count=3):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(state_count + 1), (state_count, action_count))[..., :-1]
    return Mdp(transitions, rng.normal(size=(state_count, action_count)), 0.9)


def test_value_iteration_matches_closed_form_for_one_state():
    # Action 0 has reward 1 and loops; action 1 has reward 0 and terminates.
    # At α = 0.5 action 0 has probability 0.75, so q = 1 + 0.5 * 0.75 * q.
    mdp = Mdp(np.array([[[1.0], [0.0]]]), np.array([[1.0, 0]]), 0.5)
    assert solve_alpha_optimal_q(mdp, 0.5)[0] == pytest.approx([1.6, 0])
    assert compute_policy_value(np.array([0]), mdp, 0.5) == pytest.approx([1.2])


@given(st.integers(0, 10**6), st.floats(0, 0.95, allow_subnormal=False))
def test_surrogate_fixed_point_is_affine_in_expected_fixed_point(seed, alpha):
    mdp = create_random_mdp(seed)
    expected_update_q = solve_alpha_optimal_q(mdp, alpha)
    surrogate_update_q = solve_alpha_optimal_q(create_surrogate_mdp(mdp, alpha), 0)
    assert surrogate_update_q == pytest.approx(
        (1 - alpha) * expected_update_q + alpha * expected_update_q.mean(1, keepdims=True), abs=1e-8
    )
    alpha_optimal_values = compute_policy_value(expected_update_q.argmax(1), mdp, alpha)
    ordinary_values = compute_policy_value(solve_alpha_optimal_q(mdp, 0).argmax(1), mdp, alpha)
    assert (alpha_optimal_values >= ordinary_values - 1e-9).all()


def test_each_update_rule_converges_to_its_fixed_point(rng):
    mdp = create_random_mdp(3)
    fixed_points = {
        "ordinary": solve_alpha_optimal_q(mdp, 0),
        "expected": solve_alpha_optimal_q(mdp, 0.5),
        "surrogate": solve_alpha_optimal_q(create_surrogate_mdp(mdp, 0.5), 0),
    }
    for update_rule, q in fixed_points.items():
        assert train_q_table(mdp, update_rule, 0.5, 10_000, rng) == pytest.approx(q, abs=0.12), update_rule


@pytest.mark.parametrize("update_rule", ["expected", "surrogate"])
def test_exploration_conscious_update_learns_safe_path_with_higher_return(rng, update_rule):
    mdp = create_cliff_mdp()
    learned_q = train_q_table(mdp, update_rule, ALPHA, 30_000, rng)
    alpha_optimal_q, ordinary_q = solve_alpha_optimal_q(mdp, ALPHA), solve_alpha_optimal_q(mdp, 0)
    safe_path, shortest_path = trace_greedy_path(learned_q.argmax(1)), trace_greedy_path(ordinary_q.argmax(1))
    assert safe_path == trace_greedy_path(alpha_optimal_q.argmax(1))
    assert (min(safe_path) // WIDTH, min(shortest_path) // WIDTH) == (0, 2)
    learned_value = compute_start_value(learned_q.argmax(1), mdp, ALPHA)
    assert learned_value > compute_start_value(ordinary_q.argmax(1), mdp, ALPHA) + 0.3


def test_dqn_learns_to_avoid_cliff():
    policy, mdp = dqn.learn("expected", ALPHA, GAMMA, 14, seed=1), create_cliff_mdp()
    edge_cells = range(START - WIDTH + 1, START - 1)
    assert (mdp.rewards[edge_cells].min(1) < 0).all() and (mdp.rewards[edge_cells, policy[edge_cells]] >= 0).all()

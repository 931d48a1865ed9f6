"""The cliff study: each update rule's greedy paths and returns, and the bias-sensitivity trade-off in α."""

from collections.abc import Callable
from typing import get_args

import joblib
import numpy as np
from matplotlib.figure import Figure

from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import UpdateRule
from freshrl.envs import cliff
from freshrl.studies.cliff import dqn
from freshrl.studies.cliff.tabular import Mdp, compute_policy_value, solve_alpha_optimal_q, train_q_table
from freshrl.studies.html import HtmlReport

ALPHA, GAMMA = 0.3, 0.99
TABULAR_SEEDS = (1, 2, 3, 4, 5)
SWEEP_COUNTS = {"ordinary": 30_000, "expected": 30_000, "surrogate": 100_000}
NETWORK_SEEDS = (1, 2, 3)
NETWORK_CHUNK_COUNT = 120
TRADE_OFF_ALPHAS = np.linspace(0, 0.6, 13)
Q_NOISE_STD, Q_NOISE_SAMPLE_COUNT = 0.01, 300


def create_cliff_mdp() -> Mdp:
    cell_count, action_count = len(cliff.CELLS), len(cliff.MOVES)
    transitions, rewards = np.zeros((cell_count, action_count, cell_count)), np.zeros((cell_count, action_count))
    for cell, action in np.ndindex(cell_count, action_count):
        next_cell, rewards[cell, action], is_terminal = cliff.move(cell, action)
        transitions[cell, action, next_cell] = not is_terminal
    return Mdp(transitions, rewards, GAMMA)


def trace_greedy_path(policy: Array) -> list[int]:
    """Return the cells visited without exploration, up to termination or the first repeated cell."""
    path, is_terminal = [cliff.START], False
    while not is_terminal and len(set(path)) == len(path):
        cell, _, is_terminal = cliff.move(path[-1], int(policy[path[-1]]))
        path.append(cell)
    return path


def run_cliff_study(report_progress: Callable[[str], None]) -> HtmlReport:
    mdp, report = create_cliff_mdp(), HtmlReport("The cliff walk")
    policies_by_method = _train_policies(mdp, report_progress)
    report.add_text(
        f"Each seed's greedy path at α = {ALPHA} and γ = {GAMMA}. A table samples {SWEEP_COUNTS['ordinary']:,} steps "
        f"from every cell ({SWEEP_COUNTS['surrogate']:,} for surrogate), and the network trains on "
        f"{NETWORK_CHUNK_COUNT * 1024:,} steps in total."
    )
    report.add_figure(_plot_paths(policies_by_method), "The paths that each update learns")
    report.add_table(
        ["Update", "Discounted return while exploring, by seed", "Without exploring"],
        [
            [method, _format_returns(policies, mdp, ALPHA), _format_returns(policies, mdp, 0)]
            for method, policies in policies_by_method.items()
        ],
    )
    report.add_text(f"Sensitivity is the mean loss from Gaussian errors of {Q_NOISE_STD} in the exact Q-values.")
    report.add_figure(_plot_trade_off(mdp), "Bias and sensitivity to error against α")
    return report


def _train_policies(mdp: Mdp, report_progress: Callable[[str], None]) -> dict[str, list[Array]]:
    """Return each method's greedy policies [S], one per seed."""
    policies_by_method = {"α-optimal, by value iteration": [solve_alpha_optimal_q(mdp, ALPHA).argmax(1)]}
    for rule in get_args(UpdateRule):
        report_progress(f"{rule}: {len(TABULAR_SEEDS)} seeds")
        q_tables = joblib.Parallel(-1)(
            joblib.delayed(train_q_table)(mdp, rule, ALPHA, SWEEP_COUNTS[rule], np.random.default_rng(seed))
            for seed in TABULAR_SEEDS
        )
        policies_by_method[rule] = [q.argmax(1) for q in q_tables]
        report_progress(f"{rule}, by the learner's network: {len(NETWORK_SEEDS)} seeds")
        policies_by_method[f"{rule}, network"] = joblib.Parallel(-1)(
            joblib.delayed(dqn.learn)(rule, ALPHA, GAMMA, NETWORK_CHUNK_COUNT, seed) for seed in NETWORK_SEEDS
        )
    return policies_by_method


def compute_start_value(policy: Array, mdp: Mdp, alpha: float) -> float:
    return float(compute_policy_value(policy, mdp, alpha)[cliff.START])


def _format_returns(policies: list[Array], mdp: Mdp, alpha: float) -> str:
    return ", ".join(f"{compute_start_value(policy, mdp, alpha):.3f}" for policy in policies)


def _plot_paths(policies_by_method: dict[str, list[Array]]) -> Figure:
    figure = Figure(figsize=(9, 7), layout="constrained")
    optimal_axes, unused_axes, *learned_axes = figure.subplots(4, 2).flat
    unused_axes.remove()
    for axes, (method, policies) in zip([optimal_axes, *learned_axes], policies_by_method.items(), strict=True):
        axes.imshow(cliff.render_map())
        for offset, policy in zip(np.linspace(-0.2, 0.2, len(policies) + 2)[1:], policies, strict=False):
            rows, columns = np.divmod(trace_greedy_path(policy), cliff.WIDTH)
            axes.plot(columns + offset, rows + offset, color="black", linewidth=1)
        axes.set(title=method, xticks=[], yticks=[])
    return figure


def _plot_trade_off(mdp: Mdp) -> Figure:
    rng = np.random.default_rng(0)
    optimal_value = solve_alpha_optimal_q(mdp, 0)[cliff.START].max()
    biases, sensitivities = [], []
    for alpha in TRADE_OFF_ALPHAS:
        q = solve_alpha_optimal_q(mdp, alpha)
        exact_value = compute_start_value(q.argmax(1), mdp, alpha)
        noisy_policies = ((q + rng.normal(0, Q_NOISE_STD, q.shape)).argmax(1) for _ in range(Q_NOISE_SAMPLE_COUNT))
        noisy_values = [compute_start_value(policy, mdp, alpha) for policy in noisy_policies]
        biases.append(optimal_value - exact_value)
        sensitivities.append(exact_value - np.mean(noisy_values))
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    titles = "Bias: return lost to exploring", "Sensitivity: return lost to errors in Q"
    for axes, title, losses in zip(figure.subplots(1, 2), titles, (biases, sensitivities), strict=True):
        axes.plot(TRADE_OFF_ALPHAS, losses, ".-")
        axes.set(title=title, xlabel="α", ylim=(0, None))
    return figure

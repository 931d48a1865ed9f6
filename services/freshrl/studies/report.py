"""Compares runs: learning curves with their range across seeds, a table of scores, and videos."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from freshrl.contracts.score_format import format_score
from freshrl.studies.html import HtmlReport

CURVE_POINTS = 100
FORMATTERS_BY_COLUMN: dict[str, Callable[[float], str]] = {
    "Evaluation": format_score,
    "Best validation": format_score,
    "Training": format_score,
    "Labels": "{:,.0f}".format,
    "Steps": "{:,.0f}".format,
    "Minutes": "{:,.1f}".format,
}

type Curve = Sequence[tuple[float, float]]
"""Points (x, score), in increasing order of x."""


class RunSummary(NamedTuple):
    name: str
    env_name: str
    group: str
    """Runs of one environment and group differ only in their seeds."""
    seed: int
    steps: int
    labels: int
    seconds: float
    validation_by_steps: Curve
    """Omits validations that have no score because the agent stalled."""
    validation_by_labels: Curve
    training_by_steps: Curve
    """The scores of unguided training episodes, including exploration."""
    evaluation: float | None
    pass_rates: tuple[float, float] | None
    """The fractions of the FNN's action and state predictions that pass the confidence thresholds."""
    video_path: Path | None

    @property
    def final_training_score(self) -> float | None:
        """The mean over the last quarter of the training curve."""
        curve = self.training_by_steps
        return fmean(score for _, score in curve[-len(curve) // 4 :]) if curve else None


def group_by_env(runs: Iterable[RunSummary]) -> dict[str, dict[str, list[RunSummary]]]:
    """Index the runs by environment name, then by group."""
    groups_by_env = defaultdict[str, dict[str, list[RunSummary]]](lambda: defaultdict(list))
    for run in runs:
        groups_by_env[run.env_name][run.group].append(run)
    return groups_by_env


def build_report(title: str, runs: Sequence[RunSummary]) -> HtmlReport:
    report = HtmlReport(title)
    report.add_text(
        "Scores are the environment's own. A line is the mean of a group's seeds, and its band spans their range. "
        "Training scores include exploration; the table's are from the last quarter of the episodes."
    )
    for env_name, groups in group_by_env(runs).items():
        report.add_heading(env_name)
        report.add_figure(_plot_learning_curves(groups), f"Scores on {env_name} against steps and labels")
        if any(run.evaluation is not None for group in groups.values() for run in group):
            report.add_figure(plot_final_scores({env_name: groups}), f"Each seed's final scores on {env_name}")
        score_rows = [row for group in groups.values() for row in _format_score_rows(group)]
        report.add_table(["Group", "Run", "Seed", *FORMATTERS_BY_COLUMN], score_rows)
        if pass_rate_rows := _format_pass_rate_rows(groups):
            report.add_table(["Group", "FNN outputs that pass the threshold: on actions", "On states"], pass_rate_rows)
        for group in groups.values():
            for run in group:
                if run.video_path:
                    report.add_video(run.video_path.read_bytes(), f"{run.group}, seed {run.seed}")
                    break
    return report


def plot_final_scores(groups_by_env: Mapping[str, Mapping[str, Sequence[RunSummary]]]) -> Figure:
    """A marker for each seed, and a bar for their mean."""
    env_count, row_count = len(groups_by_env), max(map(len, groups_by_env.values()))
    figure = Figure(figsize=(max(7, 3.4 * env_count), 1.3 + 0.45 * row_count), layout="constrained")
    panels = figure.subplots(1, env_count, squeeze=False)[0]
    for axes, (env_name, groups) in zip(panels, groups_by_env.items(), strict=True):
        for field, label, offset, style in (
            ("evaluation", "Evaluation", -0.13, "C0o"),
            ("final_training_score", "Training", 0.13, "C1^"),
        ):
            for row, group in enumerate(groups.values()):
                if None not in (scores := [getattr(run, field) for run in group]):
                    axes.plot(scores, [row + offset] * len(scores), style, alpha=0.6, label=label)
                    axes.plot(fmean(scores), row + offset, "k|", markersize=12)
        axes.set_yticks(range(len(groups)), groups, parse_math=False)
        axes.locator_params(axis="x", nbins=4)
        axes.set(title=env_name, ylim=(len(groups) - 0.5, -0.5))
    handles = {str(line.get_label()): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
    figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=2, frameon=False)
    return figure


def _format_score_rows(group: list[RunSummary]) -> list[list[object]]:
    """One row for each run, and one for their mean."""

    def get_values(run: RunSummary) -> list[float | None]:
        best_validation = max((score for _, score in run.validation_by_steps), default=None)
        return [run.evaluation, best_validation, run.final_training_score, run.labels, run.steps, run.seconds / 60]

    def format_values(values: Sequence[float | None]) -> list[str]:
        return [
            "–" if value is None else format_value(value)
            for value, format_value in zip(values, FORMATTERS_BY_COLUMN.values(), strict=True)
        ]

    rows: list[list[object]] = [[run.group, run.name, run.seed, *format_values(get_values(run))] for run in group]
    if len(group) > 1:
        means = [None if None in column else fmean(column) for column in zip(*map(get_values, group), strict=True)]
        rows.append([group[0].group, "mean", "", *format_values(means)])
    return rows


def _format_pass_rate_rows(groups: Mapping[str, Sequence[RunSummary]]) -> list[list[str]]:
    return [
        [name, *(f"{mean:.1%}" for mean in np.mean(rates, axis=0))]
        for name, group in groups.items()
        if (rates := [run.pass_rates for run in group if run.pass_rates])
    ]


def _plot_learning_curves(groups: Mapping[str, Sequence[RunSummary]]) -> Figure:
    figure = Figure(figsize=(10, 3.4 + 0.2 * len(groups)), layout="constrained")
    panels = (
        ("validation_by_steps", "Validation", "Steps"),
        ("validation_by_labels", "Validation", "Labels"),
        ("training_by_steps", "Training", "Steps"),
    )
    for axes, (field, title, x_label) in zip(figure.subplots(1, 3, sharey=True), panels, strict=True):
        for index, group in enumerate(groups.values()):
            _plot_mean_and_range(axes, [curve for run in group if (curve := getattr(run, field))], f"C{index}")
        axes.set(title=title, xlabel=x_label)
        axes.locator_params(axis="x", nbins=4)
    handles = [figure.axes[0].plot([], [], color=f"C{index}")[0] for index in range(len(groups))]
    figure.legend(handles, [name.replace("$", r"\$") for name in groups], loc="outside upper left", frameon=False)
    return figure


def _plot_mean_and_range(axes: Axes, curves: Sequence[Curve], color: str) -> None:
    """Over the x interval that all `curves` cover. If there is none, plot their points."""
    columns = [np.array(curve).T for curve in curves]
    start, end = max((x[0] for x, _ in columns), default=0), min((x[-1] for x, _ in columns), default=0)
    if start >= end:
        for x, y in columns:
            axes.plot(x, y, ".", color=color)
        return
    grid = np.linspace(start, end, CURVE_POINTS)
    scores = np.array([np.interp(grid, x, y) for x, y in columns])
    axes.plot(grid, scores.mean(0), color=color)
    axes.fill_between(grid, scores.min(0), scores.max(0), color=color, alpha=0.2, linewidth=0)

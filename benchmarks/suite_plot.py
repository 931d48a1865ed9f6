"""Plots validation score against minutes, and final score against person-minutes, with one panel for each task."""

import math
from pathlib import Path
from statistics import fmean
from typing import get_args

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from freshrl.contracts.settings import FeedbackType
from suite_cases import Suite
from suite_records import Record, group_records

MAX_COLUMN_COUNT = 3
FEEDBACK_STYLES = dict(zip(get_args(FeedbackType), ("C0o-", "C1s-", "C2^-"), strict=True))


def plot_task(axes: Axes, records: list[Record]) -> None:
    """Each case has a color, and each seed a line. A teacher's score has the color of its first case."""
    handles, teacher_scores = [], {None}
    for index, (name, case_records) in enumerate(group_records(records, "case").items()):
        color = f"C{index}"
        handles.append(Line2D([], [], color=color, label=name))
        for record in case_records:
            points = [point for point in record["curve"] if point["score"] is not None]
            points.sort(key=lambda point: point["seconds"])
            minutes, scores = [point["seconds"] / 60 for point in points], [point["score"] for point in points]
            axes.plot(minutes, scores, ".-", color=color, linewidth=0.8, markersize=2, alpha=0.8)
        if (teacher_score := case_records[0]["teacher"]) not in teacher_scores:
            teacher_scores.add(teacher_score)
            axes.axhline(teacher_score, color=color, linestyle="--", linewidth=1.2)
    axes.set_xlim(left=0)
    axes.tick_params(labelsize=8)
    axes.legend(handles=handles, fontsize=7, loc="best", framealpha=0.7, labelspacing=0.2)


def plot_curves(records: list[Record], output_path: Path) -> None:
    records_by_task = group_records(records, "task")
    column_count = min(MAX_COLUMN_COUNT, len(records_by_task))
    row_count = math.ceil(len(records_by_task) / column_count)
    figure = Figure(figsize=(3.6 * column_count + 0.4, 2.4 * row_count + 0.6), layout="constrained")
    for index, (task, task_records) in enumerate(records_by_task.items(), start=1):
        axes = figure.add_subplot(row_count, column_count, index)
        axes.set_title(task, fontsize=10)
        plot_task(axes, task_records)
    figure.supxlabel("Minutes", fontsize=10)
    figure.supylabel("Validation score", fontsize=10)
    teacher_handle = Line2D([], [], color="gray", linestyle="--", label="The simulated teacher's own score")
    figure.legend(handles=[teacher_handle], loc="outside upper center", frameon=False, fontsize=9)
    figure.savefig(output_path, dpi=110)


def plot_person_minutes(suite: Suite, records: list[Record], output_path: Path) -> bool:
    """Each point is the mean of a case that has `person_minutes_plot`. Returns False if none is recorded."""
    points = [
        {
            "panel": case.person_minutes_plot,
            "feedback": ", ".join(case.feedback or ["binary"]),
            **{key: fmean(record[key] for record in case_records) for key in ("person_minutes", "score")},
        }
        for name, case_records in group_records(records, "case").items()
        if (case := suite.cases.get(name)) and case.person_minutes_plot
    ]
    if not (panels := group_records(sorted(points, key=lambda point: point["person_minutes"]), "panel")):
        return False
    figure = Figure(figsize=(4.2 * len(panels), 3.2), layout="constrained")
    for index, (title, panel_points) in enumerate(sorted(panels.items()), start=1):
        axes = figure.add_subplot(1, len(panels), index)
        for feedback, line in sorted(group_records(panel_points, "feedback").items()):
            minutes, scores = ([point[key] for point in line] for key in ("person_minutes", "score"))
            axes.plot(minutes, scores, FEEDBACK_STYLES.get(feedback, "C3D-"), label=feedback)
        axes.set(title=title, xlabel="Person-minutes (simulated)", ylabel="Score")
        axes.set_xlim(left=0)
        axes.legend(fontsize=8)
    figure.savefig(output_path, dpi=110)
    return True

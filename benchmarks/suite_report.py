"""Rewrites the part of a Markdown page between the suite's marker comments."""

from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from freshrl.contracts.score_format import format_score
from suite_cases import SERVERS_SUFFIX, Suite
from suite_plot import plot_curves, plot_person_minutes
from suite_records import Record, group_records

START_MARKER, END_MARKER = "<!-- suite:start -->", "<!-- suite:end -->"
PLOT_FILE, PERSON_MINUTES_PLOT_FILE = "scores.png", "person-minutes.png"
NUMERIC_COLUMNS = {
    "score": "Score",
    "target": "Target",
    "last": "Last",
    "fnn": "FNN alone",
    "sticky": "Sticky",
    "teacher": "Teacher",
    "labels": "Labels",
    "steps": "Steps",
    "minutes": "Minutes",
}


def format_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def format_mean(records: list[Record], key: str) -> str:
    """Empty unless every record has a value, so that all means in a row cover the same seeds."""
    values = [record.get(key) for record in records]
    if None in values:
        return ""
    mean = fmean(values)
    if key == "target":
        return f"{mean:,g}"
    if key in ("labels", "steps") or abs(mean) >= 1000:
        return f"{mean:,.0f}"
    return f"{mean:.1f}" if key == "minutes" else format_score(mean)


def render_score_table(records: list[Record]) -> str:
    lines = [
        format_row(["Case", "Seed", *NUMERIC_COLUMNS.values(), "Commit"]),
        f"|---|---|{'--:|' * len(NUMERIC_COLUMNS)}---|",
    ]
    for name, case_records in group_records(records, "case").items():
        for record in case_records:
            cells = [format_mean([record], key) for key in NUMERIC_COLUMNS]
            lines.append(format_row([f"`{name}`", record["seed"], *cells, f"`{record['commit'][:7]}`"]))
        if len(case_records) > 1:
            cells = [format_mean(case_records, key) for key in NUMERIC_COLUMNS]
            lines.append(format_row([f"**`{name}`**", "**mean**", *cells, ""]))
    return "\n".join(lines)


def render_crowd_table(records: list[Record]) -> str:
    lines = [
        "| Case | Seed | Answers | Gold | Checks | Unreliable caught | Caught after answers | Honest paused |",
        "|---|--:|--:|--:|--:|--:|---|--:|",
    ]
    for record in records:
        crowd = record["crowd"]
        counts = [f"{crowd[key]:,}" for key in ("answers", "gold", "checks")]
        detections = [len(crowd["caught_after"]), ", ".join(map(str, sorted(crowd["caught_after"])))]
        lines.append(format_row([f"`{record['case']}`", record["seed"], *counts, *detections, crowd["honest_paused"]]))
    return "\n".join(lines)


def render_version(version: int, records: list[Record]) -> list[str]:
    blocks = [f"Learning version {version}:", render_score_table(records)]
    if estimates := [
        f"`{name}` {fmean(record['person_minutes'] for record in case_records):.0f}"
        for name, case_records in group_records(records, "case").items()
        if any(record["labels"] for record in case_records)
    ]:
        blocks.append(f"Estimated minutes that a person would need for the simulated labels: {', '.join(estimates)}.")
    if crowd_records := [record for record in records if "crowd" in record]:
        blocks.append(render_crowd_table(crowd_records))
    return blocks


def describe_pending_runs(suite: Suite, records: list[Record]) -> list[str]:
    recorded_runs, descriptions = {(record["case"], record["seed"]) for record in records}, []
    for name, case in suite.cases.items():
        seeds = [seed for seed in case.seeds if (name, seed) not in recorded_runs]
        if seeds == case.seeds:
            descriptions.append(f"`{name}`")
        elif seeds:
            descriptions.append(f"`{name}` (seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))})")
    return descriptions


def split_page(page_path: Path) -> tuple[str, str]:
    """Returns the text before `START_MARKER` and the text after `END_MARKER`."""
    prefix, _, remainder = page_path.read_text().partition(START_MARKER)
    _, end_marker, suffix = remainder.partition(END_MARKER)
    if not end_marker:
        raise ValueError(f"{page_path} must contain {START_MARKER} and, after it, {END_MARKER}")
    return prefix, suffix


def _exclude_budget_sweeps(suite: Suite, records: list[Record]) -> list[Record]:
    """They have their own plot, and would need more colors than a task's panel has."""
    names = {name for name, case in suite.cases.items() if case.person_minutes_plot and case.target is None}
    return [record for record in records if record["case"] not in names]


def write_report(suite: Suite, records: list[Record], page_path: Path) -> None:
    """Each learning version has its own table. The plot and the pending runs are those of the current version."""
    prefix, suffix = split_page(page_path)
    case_indices = {name: index for index, name in enumerate(suite.cases)}

    def get_sort_key(record: Record) -> tuple:
        case_index = case_indices.get(record["case"].removesuffix(SERVERS_SUFFIX), len(case_indices))
        return -record["learning_version"], case_index, record["case"], record["seed"]

    records_by_version = group_records(sorted(records, key=get_sort_key), "learning_version")
    blocks = []
    if current_records := records_by_version.pop(suite.learning_version, []):
        plot_curves(_exclude_budget_sweeps(suite, current_records) or current_records, page_path.with_name(PLOT_FILE))
        blocks += render_version(suite.learning_version, current_records)
        blocks.append(f"![Validation score against minutes, for each task]({PLOT_FILE})")
        if plot_person_minutes(suite, current_records, page_path.with_name(PERSON_MINUTES_PLOT_FILE)):
            blocks.append(f"![Score against person-minutes, for each feedback type]({PERSON_MINUTES_PLOT_FILE})")
    if pending_runs := describe_pending_runs(suite, current_records):
        blocks.append(f"Not yet run: {', '.join(pending_runs)}.")
    for version, version_records in records_by_version.items():
        blocks += render_version(version, version_records)
    page_path.write_text(prefix + "\n\n".join([START_MARKER, *blocks, END_MARKER]) + suffix)

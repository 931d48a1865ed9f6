"""The commands that evaluate, export and compare runs."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from freshrl.cli.arguments import AsJson, RunDirectory
from freshrl.contracts.errors import FreshError
from freshrl.runs.layout import get_default_directory

app = typer.Typer()


class PolicyName(StrEnum):
    BEST = "agent"
    LAST = "last"
    FNN = "fnn"


@app.command("evaluate")
def print_evaluation(
    run_directory: RunDirectory,
    policy: Annotated[
        PolicyName, Option("--policy", help="The best policy, the last policy, or the FNN alone.")
    ] = PolicyName.BEST,
    episodes: Annotated[int, Option("--episodes", min=1, max=100_000, help="The number of episodes.")] = 30,
    seed: Annotated[int, Option("--seed", min=0, max=2**32, help="The first episode's seed.")] = 0,
    sticky: Annotated[
        float | None,
        Option(
            "--sticky", min=0, max=1, help="Probability that Atari repeats the previous action. Default: the run's."
        ),
    ] = None,
    max_steps: Annotated[
        int | None,
        Option("--max-steps", min=1, help="Truncate episodes after this many steps. Default: their limit, or 10,000."),
    ] = None,
    video_path: Annotated[Path | None, Option("--video", help="Record the first episode, as .mp4.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run complete episodes without exploration, and print the environment's score."""
    from freshrl.cli.output import create_console, open_status_line
    from freshrl.runs.evaluate import evaluate_run, serialize_evaluation
    from freshrl.runtime.logging import configure_logging

    configure_logging()
    with open_status_line(create_console(stderr=True)) as update_status_line:
        evaluation = evaluate_run(
            run_directory,
            policy=policy.value,
            episodes=episodes,
            seed=seed,
            sticky=sticky,
            max_steps=max_steps,
            video_path=video_path,
            on_progress=update_status_line,
            initialize_worker=configure_logging,
        )
    print(json.dumps(serialize_evaluation(evaluation, policy.value)) if as_json else evaluation.format_summary())


@app.command("dataset")
def export_dataset(
    run_directory: RunDirectory, dataset_id: Annotated[str, Argument(metavar="ID", help="Such as bowling/taught-v0.")]
) -> None:
    """Export the steps that a run still stores as a Minari dataset."""
    from freshrl.runs.dataset import export_run_dataset

    path, episode_count, step_count = export_run_dataset(run_directory, dataset_id)
    print(f"Wrote {step_count:,} steps in {episode_count:,} episodes to {path}")


@app.command("report")
def write_report(
    run_directories: Annotated[
        list[Path], Argument(metavar="DIR...", help="The runs' directories, or their names on the servers.")
    ],
    output_path: Annotated[Path, Option("--out", help="The HTML file to write.")] = Path("report.html"),
) -> None:
    """Compare runs on one self-contained page."""
    from freshrl.runtime.logging import configure_logging
    from freshrl.studies.report import build_report
    from freshrl.studies.summaries import summarize_and_group_runs

    if output_path.suffix.lower() not in (".html", ".htm"):
        raise FreshError(f"--out must end in .html, but is {output_path}")
    configure_logging("warning")
    build_report("freshrl runs", summarize_and_group_runs(run_directories, on_message=print)).write(output_path)
    print(f"Report: {output_path}")


@app.command("study")
def run_study(
    name: Annotated[
        str, Argument(metavar="NAME", help="feedback, heads, thresholds, cliff, exploration or a .toml file.")
    ],
    output_directory: Annotated[
        Path | None, Option("--dir", help="The directory of its runs and report. Default: runs/NAME.")
    ] = None,
    job_count: Annotated[
        int, Option("--jobs", min=1, max=256, help="Concurrent runs. Each can use about two cores.")
    ] = 1,
    shard_count: Annotated[
        int | None, Option("--shards", min=1, help="Split the runs among this many commands, and write no report.")
    ] = None,
    shard_index: Annotated[int, Option("--shard", min=0, help="This command's index among --shards, from 0.")] = 0,
    is_report_only: Annotated[bool, Option("--report-only", help="Start no run; fail if one is incomplete.")] = False,
) -> None:
    """Run a grid of settings over seeds, or resume it, and write a report."""
    from freshrl.cli.output import create_launch_callbacks
    from freshrl.runtime.logging import configure_logging
    from freshrl.studies import runner

    configure_logging("warning")
    output_directory = output_directory or get_default_directory(name)
    report_path, callbacks = output_directory / "report.html", create_launch_callbacks()
    if is_report_only:
        runner.report_study(name, output_directory).write(report_path)
    elif shard_count or shard_index:
        runner.run_shard(
            name,
            output_directory,
            job_count,
            shard_index=shard_index,
            shard_count=shard_count or 1,
            callbacks=callbacks,
        )
        return
    else:
        runner.run_study(name, output_directory, job_count, callbacks=callbacks).write(report_path)
    print(f"Report: {report_path}")

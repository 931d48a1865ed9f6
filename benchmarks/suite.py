"""Trains and evaluates each (case, seed) that is not yet recorded, and rewrites the results table and the plot.

An interrupted run starts again from nothing. A recorded seed is never rerun or extended: to measure changed learning
code, increment `learning_version` in suite.toml. services/ must have no uncommitted changes.
Prefix with `python scripts/local_servers.py with` to run over RabbitMQ, MinIO and PostgreSQL, as CASE-servers.

The lunar-lander and hopper cases need the `benchmarks` extra, in addition to `dev`. Its box2d-py builds only when
`swig` is on PATH, and with --no-build-isolation. In the activated virtual environment:

    pip install swig setuptools wheel hatchling editables
    pip install --no-build-isolation --editable '.[benchmarks]'
"""

import argparse
import os
import subprocess
import sys
import traceback
from pathlib import Path
from uuid import uuid4

from suite_cases import REPOSITORY_DIRECTORY, SERVERS_SUFFIX, Case, Suite, load_suite
from suite_records import append_record, read_records
from suite_report import split_page, write_report


def run_git(*arguments: str) -> str:
    return subprocess.check_output(["git", "-C", REPOSITORY_DIRECTORY, *arguments], text=True).strip()


def require_unchanged_services(commit: str) -> None:
    changed_paths = run_git("diff", "--name-only", commit, "--", "services").splitlines()
    changed_paths += run_git("ls-files", "--others", "--exclude-standard", "--", "services").splitlines()
    if changed_paths:
        sys.exit(f"services/ differs from commit {commit[:7]}, which a record would name: {', '.join(changed_paths)}")


def list_requested_runs(suite: Suite, case_names: list[str], seeds: list[int] | None) -> list[tuple[str, Case, int]]:
    """Ordered by seed, so that a partial suite covers as many cases as possible."""
    suffix = SERVERS_SUFFIX if os.environ.get("FRESHRL_BUS") else ""
    cases = {name + suffix: suite.cases[name] for name in case_names or suite.cases}
    runs = [(name, case, seed) for name, case in cases.items() for seed in dict.fromkeys(seeds or case.seeds)]
    return sorted(runs, key=lambda run: run[2])


def run_suite(suite: Suite, arguments: argparse.Namespace) -> list[str]:
    """Returns the runs that failed. They are not recorded, and do not stop the others."""
    commit, failed_runs = run_git("rev-parse", "HEAD"), []
    require_unchanged_services(commit)
    runs = list_requested_runs(suite, arguments.case_names, arguments.seeds)
    # Imported here so that --help and --report-only do not load torch.
    from suite_measurement import measure_run
    from suite_teacher import measure_teacher_score

    for name, case, seed in runs:
        identity = {"case": name, "learning_version": suite.learning_version}
        case_records = [record for record in read_records(arguments.results) if identity.items() <= record.items()]
        if any(record["seed"] == seed for record in case_records):
            continue
        require_unchanged_services(commit)
        run_directory = arguments.runs_directory / f"{name}-{seed}-{uuid4().hex[:8]}"
        print(f"{name}, seed {seed}: {case.minutes:g} minutes, in {run_directory}", flush=True)
        try:
            teacher_score = case_records[0]["teacher"] if case_records else measure_teacher_score(case)
            metrics = measure_run(case, seed, run_directory, is_quick=arguments.quick)
        except Exception:
            traceback.print_exc()
            failed_runs.append(f"{name} (seed {seed})")
            continue
        require_unchanged_services(commit)
        record = identity | {"seed": seed, "commit": commit, "command": case.format_command(), "target": case.target}
        append_record(arguments.results, record | {"teacher": teacher_score} | metrics)
        write_report(suite, read_records(arguments.results), arguments.page)
        print(f"{name}, seed {seed}: score {metrics['score']}", flush=True)
    return failed_runs


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case_names", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--seeds", nargs="+", type=int, metavar="SEED", help="default: each case's own")
    parser.add_argument("--quick", action="store_true", help="do not evaluate the last policy or sticky actions")
    parser.add_argument("--report-only", action="store_true", help="only rewrite the table and the plot")
    parser.add_argument("--list", action="store_true", help="print each case's `freshrl run` command, and exit")
    for option, default_path, description in (
        ("--cases", "benchmarks/suite.toml", "the case definitions"),
        ("--results", "benchmarks/results.json", "the records"),
        ("--page", "docs/results.md", "the page to rewrite; the plot is written to its directory"),
        ("--runs-directory", "runs/benchmarks", "where the runs are kept"),
    ):
        help_text = f"{description} (default: {default_path})"
        parser.add_argument(
            option, type=Path, default=REPOSITORY_DIRECTORY / default_path, metavar="PATH", help=help_text
        )
    return parser


def main() -> None:
    parser = create_parser()
    arguments = parser.parse_args()
    try:
        suite = load_suite(arguments.cases)
        if unknown_names := [name for name in arguments.case_names if name not in suite.cases]:
            parser.error(f"unknown CASE {unknown_names[0]!r}; expected one of {', '.join(suite.cases)}")
        if arguments.list:
            for name in arguments.case_names or suite.cases:
                print(f"{name:<28}{suite.cases[name].format_command()}")
            return
        split_page(arguments.page)  # fails on missing markers before any training
    except (OSError, ValueError) as error:
        parser.error(str(error))
    failed_runs = [] if arguments.report_only else run_suite(suite, arguments)
    write_report(suite, read_records(arguments.results), arguments.page)
    if failed_runs:
        sys.exit(f"failed, and not recorded: {', '.join(failed_runs)}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes the suite.", file=sys.stderr)
        sys.exit(130)

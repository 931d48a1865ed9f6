"""Plots a finished study for the docs, and prints its table.

python benchmarks/plot_studies.py NAME DIR
"""

import sys
from pathlib import Path
from statistics import fmean

from freshrl.studies.config import BUILT_IN_STUDIES, load_trials
from freshrl.studies.report import group_by_env, plot_final_scores
from freshrl.studies.summaries import summarize_run


def format_scores(scores: list[float | None]) -> str:
    known_scores = [score for score in scores if score is not None]
    return (
        f"{fmean(known_scores):,.0f} ({', '.join(f'{score:,.0f}' for score in known_scores)})" if known_scores else ""
    )


if __name__ == "__main__":
    name, study_directory = sys.argv[1:]
    groups_by_env = group_by_env(
        summarize_run(trial.run_directory, trial.cell)
        for trial in load_trials(BUILT_IN_STUDIES[name], Path(study_directory))
    )
    plot_final_scores(groups_by_env).savefig(Path(__file__).parents[1] / f"docs/study-{name}.png", dpi=100)
    for env_name, groups in groups_by_env.items():
        for cell, runs in groups.items():
            pass_rates = [
                f"{fmean(rates):.0%}" for rates in zip(*(run.pass_rates for run in runs if run.pass_rates), strict=True)
            ]
            scores = [
                format_scores([getattr(run, field) for run in runs]) for field in ("evaluation", "final_training_score")
            ]
            print("|", " | ".join([env_name, cell, *scores, *pass_rates]), "|")

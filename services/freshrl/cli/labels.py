"""`freshrl labels`: export and import label files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from freshrl.cli.arguments import AllowOtherEnv, RunDirectory

app = typer.Typer(help="Export and import labels.", no_args_is_help=True, rich_markup_mode=None)

LabelFile = Annotated[Path, Argument(metavar="FILE", help=".csv, .jsonl or .parquet; .zip includes the clips.")]


@app.command("export")
def export_label_file(
    run_directory: RunDirectory,
    path: LabelFile,
    include_rejected: Annotated[
        bool, Option("--include-rejected", help="Also write banned and failed labelers' answers.")
    ] = False,
    include_platform_ids: Annotated[
        bool, Option("--include-platform-ids", help="Write participants' platform ids instead of pseudonyms.")
    ] = False,
) -> None:
    """Write one row for each answer."""
    from freshrl.cli.output import print_warning
    from freshrl.runs.labels import export_run_labels

    answer_count = export_run_labels(
        run_directory,
        path,
        include_rejected=include_rejected,
        include_platform_ids=include_platform_ids,
        on_warning=print_warning,
    )
    print(f"Wrote {answer_count:,} answers to {path}")


@app.command("import")
def import_label_file(run_directory: RunDirectory, path: LabelFile, allow_other_env: AllowOtherEnv = False) -> None:
    """Add a file's answers to a run. If any row is invalid, none is added."""
    from freshrl.cli.output import print_warning
    from freshrl.runs.labels import import_run_labels

    print(import_run_labels(run_directory, path, allow_other_env=allow_other_env, on_warning=print_warning))

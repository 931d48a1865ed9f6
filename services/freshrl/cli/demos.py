"""`freshrl demos`: import demonstrations."""

from typing import Annotated

import typer
from typer import Argument, Option

from freshrl.cli.arguments import AllowOtherEnv, RunDirectory

app = typer.Typer(help="Import demonstrations.", no_args_is_help=True, rich_markup_mode=None)


@app.command("import")
def import_dataset(
    run_directory: RunDirectory,
    dataset_id: Annotated[str, Argument(metavar="MINARI_ID", help="A Minari dataset on this machine.")],
    max_episodes: Annotated[int | None, Option("--episodes", min=1, help="Import only the first episodes.")] = None,
    allow_other_env: AllowOtherEnv = False,
) -> None:
    """Add a dataset's episodes to a run as demonstrations. Steps that were imported before are skipped."""
    from freshrl.runs.demonstrations import import_demonstrations

    name, new_count, existing_count = import_demonstrations(
        run_directory, dataset_id, max_episodes=max_episodes, allow_other_env=allow_other_env
    )
    print(f"Imported {new_count:,} steps as the labeler {name}; {existing_count:,} were imported before")

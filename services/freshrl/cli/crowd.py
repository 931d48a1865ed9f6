"""`freshrl crowd`: the labeler moderation of the owner's page, for scripts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from freshrl.cli import signup_links
from freshrl.cli.arguments import AsJson, RunDirectory

if TYPE_CHECKING:
    from freshrl.labeling.moderation import LabelerModeration

app = typer.Typer(
    help="Recruit crowd labelers, and control their quality.", no_args_is_help=True, rich_markup_mode=None
)
app.add_typer(signup_links.app)

LabelerName = Annotated[str, Argument(metavar="NAME", help="As `freshrl crowd list` shows it, or a platform id.")]
MAX_COUNT = 1_000_000_000


@app.command("list")
def list_labelers(run_directory: RunDirectory, as_json: AsJson = False) -> None:
    """Show each labeler's status, answer count, answer rate, agreement, gold accuracy and weight."""
    report = _open_moderation(run_directory).get_report()
    if as_json:
        print(report.model_dump_json())
        return
    from freshrl.cli.output import print_table

    numeric_headers = ["answers", "answers/min", "agreement", "gold", "weight"]
    rows = [
        [
            labeler.standing,
            labeler.answered,
            f"{labeler.pace or 0:.0f}",
            "-" if labeler.agreement is None else f"{labeler.agreement:.0%}",
            f"{labeler.gold_right}/{labeler.gold_asked}",
            f"{labeler.weight:.2f}",
            labeler.name,
        ]
        for labeler in report.labelers
    ]
    print_table(["standing", *numeric_headers, "name"], rows, right_aligned=numeric_headers)


@app.command("gold")
def create_gold_questions(
    run_directory: RunDirectory,
    max_count: Annotated[
        int, Option("--count", min=0, max=MAX_COUNT, help="The maximum number; 0 disables gold tasks.")
    ] = 200,
) -> None:
    """Create gold questions from the owner's labels, with as many good as bad."""
    print(f"{_open_moderation(run_directory).make_gold(max_count)} gold questions")


@app.command("budget")
def set_budget(
    run_directory: RunDirectory,
    answers: Annotated[int | None, Argument(min=0, max=MAX_COUNT, help="Omit it to remove the limit.")] = None,
) -> None:
    """Limit the total answers of all labelers except the owner, including gold."""
    _open_moderation(run_directory).set_budget(answers)
    signup_links.warn_of_budget_shortfall(run_directory)


@app.command("pause")
def pause_labeler(run_directory: RunDirectory, name: LabelerName) -> None:
    """Assign a labeler no more clips. Their labels are kept."""
    moderation = _open_moderation(run_directory)
    for labeler_id in moderation.find_labeler_ids(name):
        moderation.pause_labeler(labeler_id)


@app.command("ban")
def ban_labeler(run_directory: RunDirectory, name: LabelerName) -> None:
    """Block a labeler, and retrain the FNN from weights that were never trained on their labels."""
    moderation = _open_moderation(run_directory)
    for labeler_id in moderation.find_labeler_ids(name):
        moderation.ban_labeler(labeler_id)


@app.command("resume")
def resume_labeler(run_directory: RunDirectory, name: LabelerName) -> None:
    """Undo a pause, a ban or a failed gold screening."""
    moderation = _open_moderation(run_directory)
    for labeler_id in moderation.find_labeler_ids(name):
        moderation.resume_labeler(labeler_id)


@app.command("erase")
def erase_labeler(
    run_directory: RunDirectory,
    name: LabelerName,
    is_confirmed: Annotated[bool, Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """Permanently remove a labeler's name, ids and comments, and retrain the FNN without their labels."""
    moderation = _open_moderation(run_directory)
    labeler_ids = moderation.find_labeler_ids(name)
    if not is_confirmed:
        typer.confirm(f"Erase {name}? Settle any payment first: their ids leave the payment list", abort=True)
    for labeler_id in labeler_ids:
        print(f"Erased. The labeler's pseudonym is {moderation.erase_labeler(labeler_id)}")


def _open_moderation(run_directory: Path) -> LabelerModeration:
    from freshrl.labeling.moderation import LabelerModeration
    from freshrl.runs.location import RunLocation

    manifest, _, database = RunLocation.from_directory(run_directory).open()
    return LabelerModeration(database, manifest.run)

"""The `freshrl crowd` commands for sign-up links and payments."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from freshrl.cli.arguments import AsJson, BaseUrl, RunDirectory, resolve_base_url
from freshrl.contracts.errors import FreshError

if TYPE_CHECKING:
    from freshrl.labeling.signup_links import SignupLinkRepository

app = typer.Typer(rich_markup_mode=None)

CONSENT_HELP = "A text file that each participant must agree to."
LinkId = Annotated[str, Argument(metavar="ID", help="As `freshrl crowd links` shows it.")]
Quota = Annotated[int | None, Option("--quota", help="Answers for each participant. Default: 300.")]
Places = Annotated[
    int | None, Option("--places", help="The maximum number of participants, completed or active. Default: 100.")
]
IdleMinutes = Annotated[
    int | None, Option("--idle-minutes", help="An idle participant's place is freed after this time. Default: 5.")
]
CompletionUrl = Annotated[
    str | None, Option("--completion-url", help="The URL that participants are sent to on completion.")
]
CompletionCode = Annotated[
    str | None, Option("--completion-code", help="The code that participants are shown on completion.")
]
FailureCode = Annotated[str | None, Option("--failure-code", help="The code for failing the gold screening.")]
DeclineCode = Annotated[str | None, Option("--decline-code", help="The code for not consenting.")]
FullCode = Annotated[str | None, Option("--full-code", help="The code for a person who is not admitted.")]


@app.command("open")
def open_signup(
    run_directory: RunDirectory,
    consent_path: Annotated[Path, Option("--consent", help=CONSENT_HELP)],
    quota: Quota = None,
    places: Places = None,
    idle_minutes: IdleMinutes = None,
    completion_url: CompletionUrl = None,
    completion_code: CompletionCode = None,
    failure_code: FailureCode = None,
    decline_code: DeclineCode = None,
    full_code: FullCode = None,
    query_parameters: Annotated[
        list[str] | None,
        Option(
            "--parameter",
            help="A query parameter that the platform adds to the link, the participant id first. Default: Prolific's.",
        ),
    ] = None,
    base_url: BaseUrl = None,
) -> None:
    """Print one sign-up link for a whole crowd, for Prolific or another platform. It needs `crowd gold` first."""
    from freshrl.contracts.config_files import read_text, validate_model
    from freshrl.contracts.owner_api import SignupConfig
    from freshrl.runs.invitations import create_signup_link

    config = validate_model(
        SignupConfig,
        consent=read_text(consent_path),
        quota=quota,
        places=places,
        idle_minutes=idle_minutes,
        completion_url=completion_url,
        completion_code=completion_code,
        failure_code=failure_code,
        decline_code=decline_code,
        full_code=full_code,
        id_parameter=query_parameters[0] if query_parameters else None,
        other_parameters=query_parameters[1:] if query_parameters else None,
    )
    print(create_signup_link(run_directory, resolve_base_url(base_url, run_directory), config))
    warn_of_budget_shortfall(run_directory)


@app.command("edit")
def edit_signup(
    run_directory: RunDirectory,
    link_id: LinkId,
    consent_path: Annotated[Path | None, Option("--consent", help=CONSENT_HELP)] = None,
    quota: Quota = None,
    places: Places = None,
    idle_minutes: IdleMinutes = None,
    completion_url: CompletionUrl = None,
    completion_code: CompletionCode = None,
    failure_code: FailureCode = None,
    decline_code: DeclineCode = None,
    full_code: FullCode = None,
) -> None:
    """Change a sign-up link. An omitted option keeps its value, and an empty code or URL removes it."""
    from freshrl.contracts.config_files import read_text, validate_model
    from freshrl.contracts.owner_api import SignupConfig

    options = {
        "consent": read_text(consent_path) if consent_path else None,
        "quota": quota,
        "places": places,
        "idle_minutes": idle_minutes,
        "completion_url": completion_url,
        "completion_code": completion_code,
        "failure_code": failure_code,
        "decline_code": decline_code,
        "full_code": full_code,
    }
    changes = {name: None if value == "" else value for name, value in options.items() if value is not None}
    repository = _open_repository(run_directory)
    values = repository.get_link(link_id).config.model_dump() | changes
    repository.update_link(link_id, config=validate_model(SignupConfig, **values))
    warn_of_budget_shortfall(run_directory)


@app.command("close")
def close_signup(run_directory: RunDirectory, link_id: LinkId) -> None:
    """Admit no new participant through a sign-up link. Those who have joined can finish."""
    _open_repository(run_directory).update_link(link_id, is_closed=True)


@app.command("reopen")
def reopen_signup(run_directory: RunDirectory, link_id: LinkId) -> None:
    """Undo `crowd close`."""
    _open_repository(run_directory).update_link(link_id, is_closed=False)
    warn_of_budget_shortfall(run_directory)


@app.command("links")
def list_signup_links(run_directory: RunDirectory, as_json: AsJson = False, base_url: BaseUrl = None) -> None:
    """Show each sign-up link's id, status, places, quota and URL."""
    from freshrl.cli.output import print_table
    from freshrl.contracts.labeler_api import format_link

    links, base_url = _open_repository(run_directory).list_links(), resolve_base_url(base_url, run_directory)
    if as_json:
        print(json.dumps([link.model_dump(mode="json") for link in links]))
        return
    rows = [
        [
            link.id,
            "closed" if link.is_closed else "open",
            f"{link.taken_places}/{link.config.places}",
            link.config.quota,
            format_link(base_url, link.token, "join") if link.token else "-",
        ]
        for link in links
    ]
    print_table(["id", "status", "places", "quota", "url"], rows, right_aligned=["places", "quota"])


@app.command("payments")
def list_payments(
    run_directory: RunDirectory,
    study: Annotated[str | None, Option("--study", help="Only this STUDY_ID, or link id without one.")] = None,
    as_ids: Annotated[bool, Option("--ids", help="Print one study's participant ids for bulk approval.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show each submission's state, code, answers and time, and what is owed for it."""
    from freshrl.cli.output import print_table
    from freshrl.labeling.payments import format_payments_csv, read_payment_report
    from freshrl.runs.location import RunLocation

    if as_ids + as_csv + as_json > 1:
        raise FreshError("--ids, --csv and --json are mutually exclusive")
    manifest, _, database = RunLocation.from_directory(run_directory).open()
    report = read_payment_report(database, manifest.run)
    studies = list(dict.fromkeys(row.study for row in report.submissions))
    if study not in (None, *studies) or (as_ids and study is None and len(studies) > 1):
        raise FreshError(f"--study must be one of this run's studies: {', '.join(studies) or 'it has none'}")
    submissions = [row for row in report.submissions if study in (None, row.study)]
    if as_ids:
        for approval in report.approvals:
            if study in (None, approval.study):
                print(*approval.participant_ids, sep="\n")
    elif as_csv:
        print(format_payments_csv(submissions), end="")
    elif as_json:
        print(json.dumps([row.model_dump(mode="json") for row in submissions]))
    else:
        rows = [
            [
                row.participant_id or "-",
                row.study,
                row.state,
                row.payment,
                row.answered,
                f"{row.minutes:.1f}",
                row.code or "-",
            ]
            for row in submissions
        ]
        headers = ["participant", "study", "state", "payment", "answers", "minutes", "code"]
        print_table(headers, rows, right_aligned=["answers", "minutes"])


def warn_of_budget_shortfall(run_directory: Path) -> None:
    from freshrl.cli.output import print_warning

    for link in _open_repository(run_directory).list_links():
        if link.budget_shortfall:
            print_warning(
                f"the budget is {link.budget_shortfall:,} answers too small to fill the {link.config.places} places "
                f"of link {link.id}: raise it with `freshrl crowd budget`"
            )


def _open_repository(run_directory: Path) -> SignupLinkRepository:
    from freshrl.labeling.signup_links import SignupLinkRepository
    from freshrl.runs.location import RunLocation

    manifest, store, database = RunLocation.from_directory(run_directory).open()
    return SignupLinkRepository(database, store, manifest.run)

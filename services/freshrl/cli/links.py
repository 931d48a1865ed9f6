"""`freshrl invite` and `freshrl links`: create, list and revoke a run's links."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from freshrl.cli.arguments import AsJson, BaseUrl, RunDirectory, resolve_base_url

if TYPE_CHECKING:
    from freshrl.contracts.owner_api import LinkReport
    from freshrl.labeling.links import LinkRepository

app = typer.Typer(help="List and revoke labeler, crowd and owner links.", no_args_is_help=True, rich_markup_mode=None)


def invite_labeler(
    run_directory: RunDirectory,
    name: Annotated[str | None, Option("--name", help="The new labeler's name. Default: a generated one.")] = None,
    is_teacher: Annotated[
        bool, Option("--teacher", help="The link is for `freshrl teach`. Default name: teacher.")
    ] = False,
    is_owner: Annotated[bool, Option("--owner", help="The link opens the owner's page. Default name: owner.")] = False,
    reissue: Annotated[
        bool, Option("--reissue", help="Add a link for the existing labeler --name, who may be owner.")
    ] = False,
    quota: Annotated[int | None, Option("--quota", help="The labeler's maximum number of answers.")] = None,
    base_url: BaseUrl = None,
) -> None:
    """Print a new link for one labeler, or for the owner's page."""
    from freshrl.runs.invitations import create_invitation_link

    base_url = resolve_base_url(base_url, run_directory)
    link = create_invitation_link(
        run_directory, base_url, name=name, is_teacher=is_teacher, is_owner=is_owner, reissue=reissue, quota=quota
    )
    print(link)


@app.command("list")
def list_links(run_directory: RunDirectory, as_json: AsJson = False) -> None:
    """Show each link's id, kind, status, creation time and labeler."""
    links = _open_repository(run_directory).list_links()
    if as_json:
        print(json.dumps([link.model_dump(mode="json") for link in links]))
    else:
        _print_links(links)


@app.command("revoke")
def revoke_links(
    run_directory: RunDirectory,
    targets: Annotated[
        list[str],
        Argument(metavar="TARGET...", help="A link's id, the link itself, or a labeler's name for all their links."),
    ],
) -> None:
    """Revoke links permanently. Labels are kept, and running services reject the links within seconds."""
    _print_links(_open_repository(run_directory).revoke_links(*targets))


def _open_repository(run_directory: Path) -> LinkRepository:
    from freshrl.labeling.links import LinkRepository
    from freshrl.runs.location import RunLocation

    manifest, _, database = RunLocation.from_directory(run_directory).open()
    return LinkRepository(database, manifest.run)


def _print_links(links: list[LinkReport]) -> None:
    from freshrl.cli.output import print_table

    rows = [
        [
            link.id,
            link.kind,
            "revoked" if link.revoked_at else "active",
            f"{link.created_at.astimezone():%Y-%m-%d %H:%M}" if link.created_at else "-",
            link.name or "-",
        ]
        for link in links
    ]
    print_table(["id", "kind", "status", "created", "name"], rows)

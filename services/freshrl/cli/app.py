"""The `freshrl` command. Each subcommand imports its implementation when it runs, so that `--help` is fast."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from freshrl.cli import crowd, dead_letters, demos, export, labels, links, results, runs, services
from freshrl.contracts.errors import FreshError


class _RootGroup(TyperGroup):
    """Command lists show each description in full. Without a `short_help`, Typer truncates it to one line."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        groups: list[TyperGroup] = [self]
        while groups:
            for command in groups.pop().commands.values():
                command.short_help = command.help
                if isinstance(command, TyperGroup):
                    groups.append(command)


app = typer.Typer(cls=_RootGroup, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(runs.app)
app.add_typer(results.app)
app.command("export")(export.export_policy)
app.add_typer(services.app)
app.command("invite")(links.invite_labeler)
app.add_typer(links.app, name="links")
app.add_typer(labels.app, name="labels")
app.add_typer(demos.app, name="demos")
app.add_typer(crowd.app, name="crowd")
app.add_typer(dead_letters.app, name="dead-letters")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"freshrl {version('freshrl')}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Teach a reinforcement-learning agent by marking what it does as good or bad."""


def main() -> None:
    try:
        app(prog_name="freshrl")
    except FreshError as error:
        sys.exit(f"freshrl: {error}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"freshrl: {error.filename}: {error.strerror}")

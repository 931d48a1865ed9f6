"""`freshrl dead-letters`: messages that could not be handled."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from freshrl.cli.arguments import RunDirectory

if TYPE_CHECKING:
    from freshrl.messaging.bus import MessageBus

app = typer.Typer(
    help="List and retry messages that could not be handled.", no_args_is_help=True, rich_markup_mode=None
)


@app.command("list")
def list_dead_letters(run_directory: RunDirectory) -> None:
    """Print each message's topic, body and reason, as a line of JSON."""
    with closing(_open_bus(run_directory)) as bus:
        for letter in bus.list_dead_letters():
            print(json.dumps(letter._asdict() | {"body": letter.body.decode(errors="backslashreplace")}))


@app.command("retry")
def retry_dead_letters(run_directory: RunDirectory) -> None:
    """Requeue all dead letters. A message that fails again returns to the dead-letter queue."""
    with closing(_open_bus(run_directory)) as bus:
        print(f"Retrying {bus.requeue_dead_letters():,} messages")


def _open_bus(run_directory: Path) -> MessageBus:
    from freshrl.runs.location import RunLocation

    location = RunLocation.from_directory(run_directory)
    return location.open_bus(location.read_manifest().run)

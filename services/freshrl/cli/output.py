"""Terminal output: the status line, the messages of a launch, and tables."""

import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from freshrl.runtime.launch_options import LaunchCallbacks, RunLinks

STATUS_LINE_INTERVAL_SECONDS = 10


def create_console(*, stderr: bool = False) -> Console:
    """A console that prints text verbatim."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def create_launch_callbacks() -> LaunchCallbacks:
    console = create_console()

    def print_links(links: RunLinks) -> None:
        console.print(f"Label here: {links.label_url}")
        console.print(f"Watch here: {links.owner_url}")

    return LaunchCallbacks(
        on_message=console.print, on_links=print_links, open_status_line=partial(open_status_line, console)
    )


@contextmanager
def open_status_line(console: Console) -> Iterator[Callable[[str], None]]:
    """Rewrites one line on a terminal. Otherwise prints a line every `STATUS_LINE_INTERVAL_SECONDS`."""
    last_print_time = time.monotonic()

    def update_line(line: str) -> None:
        nonlocal last_print_time
        if console.is_terminal:
            live.update(Text(line), refresh=True)
        elif time.monotonic() >= last_print_time + STATUS_LINE_INTERVAL_SECONDS:
            console.print(line)
            last_print_time = time.monotonic()

    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=not console.stderr) as live:
        yield update_line


def print_warning(message: str) -> None:
    print(f"freshrl: warning: {message}", file=sys.stderr)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], right_aligned: Collection[str] = ()) -> None:
    """Columns are separated by spaces. A cell is never wrapped, truncated or interpreted as markup."""
    columns = [Column(header, justify="right" if header in right_aligned else "left") for header in headers]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    for segments in Console(width=sys.maxsize).render_lines(table, pad=False):
        print("".join(segment.text for segment in segments).rstrip())

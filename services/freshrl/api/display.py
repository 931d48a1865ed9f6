"""Shows the links, the messages and the status line of a launch, in a terminal or a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from freshrl.cli.output import create_launch_callbacks
from freshrl.runtime.launch_options import SILENT, LaunchCallbacks, RunLinks


def create_display(*, progress: bool, needs_links: bool = False) -> LaunchCallbacks:
    """`needs_links` prints the links even without `progress`, because people cannot label without them."""
    if not progress:
        return LaunchCallbacks(on_message=_print_warning, on_links=_print_links if needs_links else SILENT.on_links)
    if (ipython := sys.modules.get("IPython")) and hasattr(ipython.get_ipython(), "kernel"):
        # Jupyter makes the URLs in plain output clickable, and Rich's live display would need ipywidgets.
        return LaunchCallbacks(on_message=print, on_links=_print_links, open_status_line=_open_notebook_status_line)
    return create_launch_callbacks()


def _print_warning(message: str) -> None:
    if message.startswith("Warning:"):
        print(message, file=sys.stderr)


def _print_links(links: RunLinks) -> None:
    print(links.format_lines(), flush=True)


@contextmanager
def _open_notebook_status_line() -> Iterator[Callable[[str], None]]:
    handle = sys.modules["IPython"].display.display({"text/plain": ""}, raw=True, display_id=True)
    try:
        yield lambda line: handle.update({"text/plain": line}, raw=True)
    finally:
        handle.update({"text/plain": ""}, raw=True)

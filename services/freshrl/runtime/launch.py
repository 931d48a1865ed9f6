"""The state of a launch, and the reports to its caller that do not depend on how the services run."""

import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from freshrl.contracts.labeler_api import format_link
from freshrl.contracts.manifest import RunManifest
from freshrl.envs.description import describe_observation, describe_unnamed_actions
from freshrl.runs.base_url import save_base_url
from freshrl.runs.location import RunLocation
from freshrl.runs.tokens import ensure_run_tokens
from freshrl.runtime.launch_options import LaunchCallbacks, LaunchOptions, RunLinks
from freshrl.runtime.progress import ProgressFormatter, describe_fnn_wait
from freshrl.runtime.tensorboard import TensorBoardLogger
from freshrl.storage.database import Database
from freshrl.storage.run_status import RunStatus, read_status


@dataclass(frozen=True)
class Launch:
    location: RunLocation
    manifest: RunManifest
    database: Database
    options: LaunchOptions
    callbacks: LaunchCallbacks
    listener: socket.socket
    tensorboard: TensorBoardLogger
    received_signals: list[int]

    @property
    def deadline(self) -> float | None:
        start_time, minutes = self.options.start_time, self.options.minutes
        return start_time + 60 * minutes if start_time and minutes else None

    def read_status(self) -> RunStatus:
        return read_status(self.manifest, self.database)

    def report_start(self) -> str | None:
        """Issues the run's links and reports them. Returns the teacher's link, if there is a teacher."""
        run_directory, teacher, steps = self.location.run_directory, self.options.teacher, self.read_status().steps
        base_url = "http://{}:{}".format(*self.listener.getsockname())
        save_base_url(run_directory, base_url)
        tokens = ensure_run_tokens(run_directory, self.database, self.manifest.run, teacher)
        self.callbacks.on_message(
            f"Resuming {run_directory} at {steps:,} steps" if steps else f"Starting {run_directory}"
        )
        self.callbacks.on_links(
            RunLinks(base_url, format_link(base_url, tokens.label), format_link(base_url, tokens.owner, "owner"))
        )
        self.callbacks.on_message(describe_observation(self.manifest.state_spec))
        if not teacher and (hint := describe_unnamed_actions(self.manifest.env)):
            self.callbacks.on_message(hint)
        return format_link(base_url, tokens.teacher) if teacher and tokens.teacher else None

    def report_messages(self, messages: Iterable[str]) -> None:
        for message in messages:
            self.callbacks.on_message(message)

    @contextmanager
    def open_progress_report(self) -> Iterator[Callable[[RunStatus], None]]:
        """Yields a function that writes a status to the status line and to TensorBoard."""
        formatter = ProgressFormatter(self.deadline, self.options.steps)
        with self.callbacks.open_status_line() as update_status_line:

            def report_progress(status: RunStatus) -> None:
                wait = describe_fnn_wait(self.manifest.settings, status)
                update_status_line(" | ".join(filter(None, [wait, formatter.format_status(status)])))
                self.tensorboard.log_status(status)

            yield report_progress

"""The commands that run one process of a run. Each installs its signal handlers before the slow imports."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from freshrl.cli.arguments import (
    AnswersPerMinute,
    LabelerModel,
    LabelerModelChoice,
    MaxLabels,
    PersonMinutes,
    RunDirectory,
    Wait,
    validate_positive,
)
from freshrl.contracts.errors import FreshError
from freshrl.runs.base_url import save_base_url
from freshrl.runtime import DEFAULT_PORT

if TYPE_CHECKING:
    from freshrl.runtime.shutdown import ShutdownEvent

app = typer.Typer()


class ServiceName(StrEnum):
    ACTOR = "actor"
    LEARNER = "learner"
    FNN_TRAINER = "fnn-trainer"
    LABELING = "labeling"


@app.command("serve")
def run_service(
    service: ServiceName,
    run_directory: Annotated[Path, Option("--run", envvar="FRESHRL_RUN", help="The run's directory or name.")],
    host: Annotated[str, Option("--host", help="The address of --port and --monitor-port.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", min=0, max=65535, help="The labeling service's port.")] = DEFAULT_PORT,
    thread_count: Annotated[
        int | None, Option("--threads", min=1, max=256, help="PyTorch threads. Default: from the CPU quota.")
    ] = None,
    wait: Wait = False,
    health_port: Annotated[
        int | None, Option("--monitor-port", min=1, max=65535, help="Serve /healthz and /metrics on this port.")
    ] = None,
    liveness_timeout_seconds: Annotated[
        float,
        Option("--hung-seconds", callback=validate_positive, help="/healthz fails if the service blocks this long."),
    ] = 180,
    listener_descriptor: Annotated[int | None, Option("--socket", hidden=True)] = None,
) -> None:
    """Run one service of a run, until SIGTERM or Ctrl-C."""
    shutdown_event = _install_handlers(service=service.value, run=run_directory.name)
    from freshrl.runs.location import RunLocation
    from freshrl.runtime.bootstrap import ServeOptions, serve

    options = ServeOptions(
        host=host,
        port=port,
        listener_descriptor=listener_descriptor,
        thread_count=thread_count,
        wait_for_backends=wait,
        health_port=health_port,
        liveness_timeout_seconds=liveness_timeout_seconds,
    )
    location = RunLocation.from_directory(run_directory)
    if service == ServiceName.LABELING and listener_descriptor is None and port:
        save_base_url(location.run_directory, f"http://127.0.0.1:{port}")
    serve(service.value, location, options, shutdown_event)


@app.command("teach")
def run_teacher(
    teacher: Annotated[str, Argument(metavar="NAME", help="The simulated teacher.")],
    url: Annotated[str, Option("--url", envvar="FRESHRL_URL", help="A link from `freshrl invite --teacher`.")],
    max_labels: MaxLabels = None,
    answers_per_minute: AnswersPerMinute = None,
    labeler_model: LabelerModel = LabelerModelChoice.EXACT,
    person_minutes: PersonMinutes = None,
    spread_minutes: Annotated[
        float | None,
        Option("--spread", callback=validate_positive, help="Spread --person-minutes over this many real minutes."),
    ] = None,
) -> None:
    """Label a run with a simulated teacher, through the API that people use."""
    if spread_minutes and not person_minutes:
        raise FreshError(f"--spread={spread_minutes:g} paces --person-minutes, which is not set")
    shutdown_event = _install_handlers()
    from freshrl.teachers.client import TeacherClient

    client = TeacherClient(
        teacher,
        url,
        shutdown_event,
        max_labels=max_labels,
        answers_per_minute=answers_per_minute,
        labeler_model=labeler_model.value,
        person_minutes=person_minutes,
        spread_minutes=spread_minutes,
    )
    client.run()
    progress = client.progress
    print(
        f"{progress.labels} simulated labels given, and {progress.unsure} times not sure, "
        f"in {progress.person_seconds / 60:.1f} person-minutes"
    )


@app.command("final-evaluation", hidden=True)
def run_final_evaluation(
    run_directory: RunDirectory,
    deadline: Annotated[float, Option("--deadline")],
    video_path: Annotated[Path | None, Option("--video")] = None,
) -> None:
    """The last child process of `freshrl run`."""
    shutdown_event = _install_handlers()
    from freshrl.runs.location import RunLocation
    from freshrl.runtime.bootstrap import serve_final_evaluation

    serve_final_evaluation(RunLocation.from_directory(run_directory), video_path, deadline, shutdown_event)


def _install_handlers(**log_context: str) -> ShutdownEvent:
    """Install the signal and log handlers of a long-running process."""
    from freshrl.runtime.logging import configure_logging
    from freshrl.runtime.shutdown import create_shutdown_event

    shutdown_event = create_shutdown_event()
    configure_logging(**log_context)
    return shutdown_event

"""The commands that create, launch, inspect, move and delete runs."""

import json
import time
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from freshrl.cli.arguments import (
    AllowOtherEnv,
    AnswersPerMinute,
    AsJson,
    LabelerModel,
    LabelerModelChoice,
    MaxLabels,
    PersonMinutes,
    RunDirectory,
    Wait,
    validate_positive,
)
from freshrl.contracts.score_format import format_score
from freshrl.runs.layout import DEFAULT_PARENT_DIRECTORY, get_default_directory
from freshrl.runtime import DEFAULT_PORT, DEFAULT_TEACHER_MINUTES

app = typer.Typer()


class MoveTarget(StrEnum):
    SERVERS = "servers"
    DIRECTORY = "folder"


Env = Annotated[
    str, Argument(metavar="ENV", help="A built-in name such as bowling, a Gymnasium id or a .toml environment file.")
]
OptionalRunDirectory = Annotated[Path | None, Option("--dir", help="The run's directory. Default: runs/ENV.")]
Seed = Annotated[int | None, Option("--seed", help="The run's seed.")]
Preset = Annotated[str | None, Option("--preset", help="`paper` follows the FRESH paper.")]
ConfigPath = Annotated[Path | None, Option("--config", help="A TOML file of settings.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; repeatable.")]
InitFrom = Annotated[
    Path | None, Option("--init-from", metavar="DIR", help="Start from this run's best policy and its FNN.")
]
Teacher = Annotated[str | None, Option("--teacher", help="A simulated teacher, or module:attribute. Default: people.")]
Feedback = Annotated[
    str | None,
    Option(
        "--feedback",
        metavar="TYPE[,TYPE...]",
        help="What labelers give: binary (good or bad, the default), comparison or takeover.",
    ),
]
Port = Annotated[int | None, Option("--port", min=0, max=65535, help=f"Default: {DEFAULT_PORT}, or any free port.")]


@app.command("run")
def launch_run(
    env: Env,
    run_directory: OptionalRunDirectory = None,
    teacher: Teacher = None,
    feedback: Feedback = None,
    labeler_model: LabelerModel = LabelerModelChoice.EXACT,
    person_minutes: PersonMinutes = None,
    max_labels: MaxLabels = None,
    minutes: Annotated[
        float | None,
        Option(
            "--minutes",
            callback=validate_positive,
            help=f"Wall-clock limit of the whole command. Default with a teacher: {DEFAULT_TEACHER_MINUTES}.",
        ),
    ] = None,
    steps: Annotated[int | None, Option("--steps", min=1, help="Stop once the run has this many steps.")] = None,
    seed: Seed = None,
    preset: Preset = None,
    config_path: ConfigPath = None,
    assignments: Assignments = None,
    actor_count: Annotated[
        int | None, Option("--actors", min=1, max=256, help="Actor processes. Default: from the core count.")
    ] = None,
    port: Port = None,
    answers_per_minute: AnswersPerMinute = None,
    start_from: Annotated[
        Path | None, Option("--start-from", help="Import labels first: a .zip from `freshrl labels export`.")
    ] = None,
    allow_other_env: AllowOtherEnv = False,
    init_from: InitFrom = None,
    single_process: Annotated[
        bool, Option("--single-process", help="Step the services in one process, reproducibly. Needs --steps.")
    ] = False,
    is_unscored: Annotated[bool, Option("--unscored", help="Skip the final score and video.")] = False,
) -> None:
    """Start or resume a run, with all four services on this machine."""
    start_time = time.monotonic()
    from freshrl.cli.output import create_launch_callbacks
    from freshrl.runs.feedback_types import build_feedback_overrides
    from freshrl.runs.overrides import collect_overrides
    from freshrl.runtime import launcher
    from freshrl.runtime.launch_options import LaunchOptions
    from freshrl.runtime.logging import configure_logging

    configure_logging("warning")
    options = LaunchOptions(
        minutes=minutes,
        start_time=start_time,
        steps=steps,
        actor_count=actor_count,
        port=port,
        teacher=teacher,
        max_labels=max_labels,
        answers_per_minute=answers_per_minute,
        labeler_model=labeler_model.value,
        person_minutes=person_minutes,
        start_from=start_from,
        allow_other_env=allow_other_env,
        init_from=init_from,
        single_process=single_process,
        has_final_score=not is_unscored,
    )
    overrides = collect_overrides(env, preset, config_path, assignments or [], seed)
    overrides |= build_feedback_overrides(feedback)
    run_directory = run_directory or get_default_directory(env)
    launcher.launch_run(env, run_directory, options, overrides, callbacks=create_launch_callbacks())


@app.command("label")
def label_run(
    run_directory: RunDirectory, teacher: Teacher = None, max_labels: MaxLabels = None, port: Port = None
) -> None:
    """Label a stopped run. The FNN is trained and selects queries; the agent is not trained until the next `run`."""
    from freshrl.cli.output import create_launch_callbacks
    from freshrl.runtime import launcher

    launcher.label_run(
        run_directory, teacher=teacher, max_labels=max_labels, port=port, callbacks=create_launch_callbacks()
    )


@app.command("init")
def initialize_run(
    env: Env,
    run_directory: OptionalRunDirectory = None,
    feedback: Feedback = None,
    seed: Seed = None,
    preset: Preset = None,
    config_path: ConfigPath = None,
    assignments: Assignments = None,
    init_from: InitFrom = None,
    wait: Wait = False,
) -> None:
    """Create a run for `serve`. If it exists, apply the changes that resuming permits."""
    from freshrl.cli.output import create_console
    from freshrl.runs.create import create_run
    from freshrl.runs.feedback_types import build_feedback_overrides
    from freshrl.runs.overrides import collect_overrides
    from freshrl.runtime.logging import configure_logging
    from freshrl.runtime.retry import retry_until_available

    configure_logging()
    run_directory = run_directory or get_default_directory(env)
    overrides = collect_overrides(env, preset, config_path, assignments or [], seed)
    overrides |= build_feedback_overrides(feedback)
    print_message = create_console(stderr=True).print
    create = partial(create_run, env, run_directory, overrides, init_from=init_from, on_message=print_message)
    if wait:
        retry_until_available(create)
    else:
        create()
    print(f"FRESHRL_RUN={run_directory}")


@app.command("status")
def print_status(run_directory: RunDirectory, as_json: AsJson = False) -> None:
    """Show a run's progress."""
    from freshrl.runs.location import RunLocation

    status = RunLocation.from_directory(run_directory).get_status()
    if as_json:
        print(status.model_dump_json())
        return
    for name, value in status:
        print(f"{name.replace('_', ' '):<16}{_format_status_value(name, value)}")


@app.command("list")
def print_runs(
    parent_directory: Annotated[
        Path, Argument(metavar="DIR", help="The directory that holds the runs. Ignored with FRESHRL_STORE.")
    ] = DEFAULT_PARENT_DIRECTORY,
    as_json: AsJson = False,
) -> None:
    """List the runs in a directory, or on the servers."""
    from freshrl.cli.output import print_table, print_warning
    from freshrl.runs.listing import list_runs

    runs = [{"run": str(path), **dict(status)} for path, status in list_runs(parent_directory, print_warning).items()]
    if as_json:
        print(json.dumps(runs))
        return
    names = "run", "game", "steps", "labels", "training_score"
    headers = "run", "environment", "steps", "labels", "training score"
    print_table(headers, ([_format_status_value(name, run[name]) for name in names] for run in runs), headers[2:])


@app.command("delete")
def delete_run(
    run_directory: RunDirectory,
    is_confirmed: Annotated[bool, Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """Delete a stopped run, with its labels, weights and queues. Other files in its directory are kept."""
    from freshrl.runs import deletion
    from freshrl.runs.location import RunLocation
    from freshrl.storage.run_status import RunStatus

    location = RunLocation.from_directory(run_directory)
    name = f"{location.run_directory.name} from the servers" if location.backends.store else location.run_directory

    def confirm_deletion(status: RunStatus) -> None:
        if not is_confirmed:
            contents = f"{status.labels:,} labels and {status.steps:,} steps of {status.game}"
            typer.confirm(f"Permanently delete {name}, with {contents}?", abort=True)

    print(deletion.delete_run(location, confirm_deletion))


@app.command("move")
def move_run(
    run_directory: RunDirectory,
    target: Annotated[MoveTarget, Option("--to", help="The servers in FRESHRL_*, or DIR itself.")],
) -> None:
    """Move a stopped run, with its labels, labelers, links and replay, to the servers or back."""
    from freshrl.runs import transfer
    from freshrl.runs.location import RunLocation

    print(transfer.move_run(RunLocation.from_directory(run_directory), to_servers=target == MoveTarget.SERVERS))


@app.command("settings")
def print_settings(
    run_directory: Annotated[
        Path | None, Argument(metavar="[DIR]", help="The run's directory, or its name on the servers.")
    ] = None,
) -> None:
    """Print a run's settings and their changes, or else the defaults, as a file for --config."""
    from freshrl.runs.location import RunLocation
    from freshrl.runs.settings_template import format_run_settings_toml, format_settings_toml

    if run_directory:
        print(format_run_settings_toml(RunLocation.from_directory(run_directory).read_manifest()), end="")
    else:
        print(format_settings_toml(), end="")


def _format_status_value(name: str, value: object) -> str:
    if isinstance(value, int | float):
        return format_score(value) if name.endswith("score") else f"{value:,.{int(name.endswith('minutes'))}f}"
    return str(value or "-")

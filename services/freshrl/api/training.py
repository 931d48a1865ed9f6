"""`freshrl.train`: the equivalent of `freshrl run`."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import structlog
import tomlkit
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from freshrl import inline
from freshrl.api.arguments import EnvSource, Implementation, NameResolver, translate_option_names
from freshrl.api.display import create_display
from freshrl.api.functions import create_payload
from freshrl.api.run import Run
from freshrl.api.worker import start_worker, validate_env_function
from freshrl.contracts.config_files import read_toml, validate_model
from freshrl.contracts.errors import FreshError
from freshrl.contracts.teacher import LabelerModelName
from freshrl.runs.feedback_types import build_feedback_overrides
from freshrl.runs.layout import get_default_directory
from freshrl.runs.location import RunLocation, StrPath
from freshrl.runs.overrides import collect_overrides, flatten_settings
from freshrl.runtime.launch_options import LaunchCallbacks, LaunchOptions
from freshrl.runtime.launch_process import LaunchFunction, LaunchProcess
from freshrl.runtime.logging import configure_logging
from freshrl.storage.run_status import RunStatus

type StatusCallback = Callable[[RunStatus], object]


class _TrainArguments(BaseModel):
    feedback: str | list[str] | None = None
    labeler_model: LabelerModelName = "exact"
    person_minutes: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    labels: NonNegativeInt | None = None
    minutes: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    steps: PositiveInt | None = None
    actors: Annotated[int, Field(ge=1, le=256)] | None = None
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
    start_from: Path | None = None
    init_from: Path | None = None
    settings: Mapping[str, Any] | None = None
    env_options: Mapping[str, Any] | None = None
    callbacks: list[StatusCallback]


@translate_option_names()
def train(
    env: EnvSource,
    run_directory: StrPath | None = None,
    *,
    teacher: Implementation | None = None,
    feedback: str | Sequence[str] | None = None,
    labeler_model: LabelerModelName = "exact",
    person_minutes: float | None = None,
    labels: int | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    preset: str | None = None,
    env_options: Mapping[str, Any] | None = None,
    start_from: StrPath | None = None,
    allow_other_env: bool = False,
    init_from: StrPath | None = None,
    single_process: bool = False,
    actors: int | None = None,
    port: int | None = None,
    callbacks: StatusCallback | Sequence[StatusCallback] = (),
    progress: bool = True,
    score: bool = True,
) -> Run:
    """Start or resume a run, and return it once a limit, a callback or Ctrl-C has ended training.

    Without `minutes` and `steps`, a run with a teacher takes 5 minutes, and one that people label has no limit.

    Args:
        env: A built-in name, a Gymnasium id, a .toml file, or a function that returns an environment.
        run_directory: Default: runs/NAME, after the environment or the function.
        teacher: A simulated teacher's name, or a function that returns an `Opinion`. Default: people label.
        feedback: "binary" (the default), "comparison" or "takeover", or a list of those.
        labeler_model: "realistic" gives the teacher a model of a person's errors.
        person_minutes: Stop the teacher once its feedback would have taken a person this long.
        labels: The teacher's label budget.
        minutes: The wall-clock limit of this call, including the final score.
        steps: Stop once the run has this many steps, including those of earlier calls.
        seed: Default: 0, or the seed of the run that is resumed.
        settings: By dotted name, or nested. `view.encoder` may be a function.
        preset: "paper" follows the FRESH paper.
        env_options: The keys of an environment file, such as `actions` and `instructions`.
        start_from: A .zip from `freshrl labels export`, which is imported first.
        allow_other_env: `start_from` may be from another environment with the same spaces.
        init_from: The run whose weights a new run starts from.
        single_process: Step the services in this process, so that one seed gives one result. Needs `steps`.
        actors: The number of actor processes. Default: from the core count.
        port: The labeling page's port. Default: 8750, or any free port.
        callbacks: Each is called in this thread with the run's status. One that returns False ends training.
        progress: Show the links, the messages and a status line.
        score: End with a score and a video of the agent.
    """
    start_time = time.monotonic()
    arguments = validate_model(
        _TrainArguments,
        feedback=feedback,
        labeler_model=labeler_model,
        person_minutes=person_minutes,
        labels=labels,
        minutes=minutes,
        steps=steps,
        actors=actors,
        port=port,
        start_from=start_from,
        init_from=os.fspath(init_from) if isinstance(init_from, os.PathLike) else init_from,  # such as a `Run`
        settings=settings,
        env_options=env_options,
        callbacks=[callbacks] if callable(callbacks) else callbacks,
    )
    if labels is not None and not teacher:
        raise FreshError(f"labels={labels} is the budget of a simulated teacher, so it needs teacher=")
    location = RunLocation.from_directory(run_directory or get_default_directory(_get_env_name(env)))
    manifest = location.find_manifest()
    resolver = NameResolver(manifest)
    env_name = resolver.resolve_env(env)
    overrides = resolver.resolve_settings(flatten_settings(settings or {})) | ({} if seed is None else {"seed": seed})
    overrides |= build_feedback_overrides(arguments.feedback)
    options = LaunchOptions(
        minutes=arguments.minutes,
        start_time=start_time,
        steps=arguments.steps,
        actor_count=arguments.actors,
        port=arguments.port,
        teacher=resolver.resolve_teacher(teacher),
        max_labels=arguments.labels,
        labeler_model=arguments.labeler_model,
        person_minutes=arguments.person_minutes,
        start_from=arguments.start_from,
        allow_other_env=allow_other_env,
        init_from=arguments.init_from,
        single_process=single_process,
        has_final_score=score,
    )
    if manifest:
        inline.require_functions([manifest.env.env_id, manifest.settings.view.encoder], resolver.functions)
    display = create_display(progress=progress, needs_links=not teacher)
    launch_callbacks = replace(display, should_stop=partial(_call_callbacks, arguments.callbacks))
    launch = partial(_launch_run, env_name, dict(env_options or {}), location.run_directory, options, preset, overrides)
    if single_process:
        with inline.bind_functions(resolver.functions):
            was_interrupted = _launch_in_process(launch, launch_callbacks, options.steps or 0)
    else:
        with start_worker(launch, create_payload(resolver.functions)) as worker:
            was_interrupted = _wait_for_worker(worker, launch_callbacks)
    return Run(location, resolver.functions, was_interrupted=was_interrupted)


def _get_env_name(env: EnvSource) -> str:
    name = getattr(env, "__name__", "<lambda>") if callable(env) else NameResolver(None).resolve_env(env)
    if name == "<lambda>":  # a shared default would resume the run of another function
        raise FreshError("run_directory is required, because the function `env` has no name to derive it from")
    return name


def _call_callbacks(callbacks: Sequence[StatusCallback], status: RunStatus) -> bool:
    """True if a callback ends training. Each is called regardless."""
    results = [callback(status) for callback in callbacks]
    return any(result is False or result is np.False_ for result in results)


def _wait_for_worker(worker: LaunchProcess[RunStatus], callbacks: LaunchCallbacks) -> bool:
    """True if Ctrl-C ended training. Before the services start there is no run to return, so it propagates."""
    was_interrupted = False
    while True:
        try:
            worker.wait_for_result(callbacks)
            return was_interrupted
        except KeyboardInterrupt:
            if not worker.has_links:
                raise
            was_interrupted = True
            worker.interrupt()


def _launch_in_process(launch: LaunchFunction[RunStatus], callbacks: LaunchCallbacks, steps: int) -> bool:
    """True if a signal ended training, which otherwise only `steps` and a callback do."""
    if not structlog.is_configured():
        configure_logging("warning")
    was_stopped = False

    def should_stop(status: RunStatus) -> bool:
        nonlocal was_stopped
        was_stopped = callbacks.should_stop(status)
        return was_stopped

    return launch(callbacks=replace(callbacks, should_stop=should_stop)).steps < steps and not was_stopped


def _launch_run(
    env_name: str,
    env_options: dict[str, Any],
    run_directory: Path,
    options: LaunchOptions,
    preset: str | None,
    overrides: dict[str, Any],
    *,
    callbacks: LaunchCallbacks,
) -> RunStatus:
    from freshrl.runtime.launcher import launch_run

    validate_env_function(run_directory)
    overrides = collect_overrides(env_name, preset) | overrides
    with _open_env_source(env_name, env_options) as env_source:
        return launch_run(env_source, run_directory, options, overrides, callbacks=callbacks)


@contextmanager
def _open_env_source(env_name: str, env_options: dict[str, Any]) -> Iterator[str]:
    """Yields `env_name`, or an environment file that adds `env_options` to it."""
    if not env_options:
        yield env_name
        return
    values = read_toml(Path(env_name)) if env_name.lower().endswith(".toml") else {"id": env_name}
    values |= {key: value for key, value in env_options.items() if value is not None}
    try:
        text = tomlkit.dumps(values)
    except TypeError as error:
        raise FreshError(
            f"env_options has a value that TOML cannot represent ({error}). Name a wrapper as module:attribute, "
            "or pass a function that creates the environment as `env`"
        ) from error
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "env_options.toml")
        path.write_text(text, "utf-8")
        yield str(path)

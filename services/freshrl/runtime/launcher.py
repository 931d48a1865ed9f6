"""Creates or resumes a run, and launches its services on this machine."""

import importlib
import signal
import socket
import time
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.envs.config_file import load_env_spec
from freshrl.labeling.label_files.importer import import_labels
from freshrl.learner.recovery import find_resume_weights
from freshrl.runs.changes import find_editable_fields
from freshrl.runs.create import prepare_run
from freshrl.runs.location import RunLocation, StrPath
from freshrl.runs.overrides import SettingOverrides
from freshrl.runtime import DEFAULT_PORT, DEFAULT_TEACHER_MINUTES
from freshrl.runtime.bootstrap import create_listener
from freshrl.runtime.fork_server import fork_server
from freshrl.runtime.launch import Launch
from freshrl.runtime.launch_options import SILENT, LaunchCallbacks, LaunchOptions
from freshrl.runtime.multi_process import MultiProcessRunner
from freshrl.runtime.progress import describe_fnn_wait
from freshrl.runtime.shutdown import capture_signals
from freshrl.runtime.tensorboard import TensorBoardLogger
from freshrl.storage.run_status import RunStatus, read_status

if TYPE_CHECKING:
    from freshrl.runtime.single_process import SingleProcessRunner

HOST = "127.0.0.1"


def launch_run(
    env: str,
    run_directory: StrPath,
    options: LaunchOptions,
    overrides: SettingOverrides | None = None,
    *,
    callbacks: LaunchCallbacks = SILENT,
) -> RunStatus:
    """Create or resume a run of `env`, train until a limit in `options` or a signal, and return the final status."""
    options = replace(options, start_time=options.start_time or time.monotonic())
    if options.teacher and options.has_learner and not options.minutes and not options.steps:
        options = replace(options, minutes=DEFAULT_TEACHER_MINUTES)
    if options.single_process:  # the caller may import it later, which crashes once Mesa has loaded its own LLVM
        with suppress(ImportError):
            importlib.import_module("triton")
    location, env_spec = RunLocation.from_directory(run_directory), load_env_spec(env)
    return _launch(location, env_spec, overrides or {}, options, callbacks, find_editable_fields(env))


def label_run(
    run_directory: StrPath,
    *,
    teacher: str | None = None,
    max_labels: int | None = None,
    port: int | None = None,
    callbacks: LaunchCallbacks = SILENT,
) -> RunStatus:
    """Launch a stopped run without its learner, until the teacher has finished or a signal arrives."""
    location = RunLocation.from_directory(run_directory)
    env_spec = location.read_manifest().env
    options = LaunchOptions(
        teacher=teacher, max_labels=max_labels, port=port, has_learner=False, raise_on_signal=bool(teacher)
    )
    return _launch(location, env_spec, {}, options, callbacks)


def _launch(
    location: RunLocation,
    env_spec: EnvSpec,
    overrides: SettingOverrides,
    options: LaunchOptions,
    callbacks: LaunchCallbacks,
    editable_fields: Collection[str] = (),
) -> RunStatus:
    if options.single_process and location.backends.bus:
        raise FreshError("--single-process needs the embedded bus, whose delivery is synchronous: unset FRESHRL_BUS")
    with ExitStack() as stack:
        if not options.single_process:
            stack.enter_context(fork_server)
        listener = stack.enter_context(_open_listener(options.port))
        manifest = prepare_run(
            location,
            env_spec,
            overrides,
            options.teacher,
            options.max_labels,
            init_from=options.init_from,
            editable_fields=editable_fields,
            on_message=callbacks.on_message,
        )
        if options.single_process and "takeover" in manifest.settings.labeling.feedback:
            raise FreshError("--single-process excludes --feedback takeover, because live play is not reproducible")
        database = stack.enter_context(closing(location.open_run_database(manifest)))
        stack.enter_context(location.lock())
        store = location.open_store()
        if options.has_learner:  # raises if the run's weights are lost, before "Resuming" is reported
            find_resume_weights(store, read_status(manifest, database).updates, is_pretrained=bool(manifest.init_from))
        import_messages: list[str] = []
        if options.start_from:
            import_result = import_labels(
                manifest,
                store,
                database,
                options.start_from,
                allow_other_env=options.allow_other_env,
                warn=import_messages.append,
            )
            import_messages.append(str(import_result))

        received_signals = stack.enter_context(capture_signals())
        tensorboard = stack.enter_context(closing(TensorBoardLogger(location.run_directory, store)))
        launch = Launch(location, manifest, database, options, callbacks, listener, tensorboard, received_signals)
        status = _run_phases(launch, import_messages)
    if options.raise_on_signal and received_signals:
        raise FreshError(f"stopped by {signal.Signals(received_signals[0]).name}; the same command resumes")
    return status


def _run_phases(launch: Launch, start_messages: list[str]) -> RunStatus:
    """Train, and then evaluate unless a signal other than the first Ctrl-C arrived."""
    options, on_message = launch.options, launch.callbacks.on_message
    runner: MultiProcessRunner | SingleProcessRunner
    if options.single_process:
        from freshrl.runtime import single_process

        runner = single_process.SingleProcessRunner(launch)
    else:
        runner = MultiProcessRunner(launch)
    teacher_link = launch.report_start()
    launch.report_messages(start_messages)
    runner.train(teacher_link)
    launch.listener.close()

    status = launch.read_status()
    on_message(f"Stopped at {status.steps:,} steps and {status.labels:,} labels. `freshrl run` resumes.")
    if options.has_learner and (wait := describe_fnn_wait(launch.manifest.settings, status)):
        on_message(f"There is no policy yet, because this run was still {wait}.")
    elif options.has_learner and launch.received_signals in ([], [signal.SIGINT]):
        phase = "Scoring the agent" if options.has_final_score else "Validating the last policy"
        on_message(f"{phase} (Ctrl-C skips this)")
        launch.report_messages(runner.evaluate())
    launch.tensorboard.log_status(status, is_final=True)
    return status


def _open_listener(port: int | None) -> socket.socket:
    """The launcher owns the socket and the labeling service inherits it, so that links survive its restart."""
    if port is None:
        with suppress(FreshError):
            return create_listener(HOST, DEFAULT_PORT)
    return create_listener(HOST, port or 0)

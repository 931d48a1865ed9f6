"""Runs training or evaluation in a child process.

Both install signal handlers, seed PyTorch, limit its threads and select SDL's driver, which must not affect the caller.
"""

import signal
import traceback
from functools import partial
from pathlib import Path

from freshrl import inline
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.runs.location import RunLocation
from freshrl.runtime.launch_options import LaunchCallbacks
from freshrl.runtime.launch_process import LaunchFunction, LaunchProcess
from freshrl.runtime.logging import configure_logging


def start_worker[T](function: LaunchFunction[T], payload: inline.Payload) -> LaunchProcess[T]:
    return LaunchProcess(partial(_call_function, function, payload), is_interactive=True)


def initialize_worker(payload: inline.Payload) -> None:
    configure_logging("warning")
    inline.install_payload(payload)


def validate_env_function(run_directory: Path) -> None:
    """Raises `FreshError` if the run exists, and its `inline.ENV` now has other spaces. No name would reveal that."""
    from freshrl.envs.inspection import inspect_env

    manifest = RunLocation.from_directory(run_directory).find_manifest()
    if manifest and (stored := manifest.env).env_id == inline.ENV:
        actual = inspect_env(inline.ENV, stored.arguments, stored.observation, stored.timeout_seconds, stored.wrappers)
        if _describe_spaces(actual) != _describe_spaces(stored):
            raise FreshError(
                f"env has {_describe_spaces(actual)}, but {run_directory} was created with {_describe_spaces(stored)}"
            )


def _describe_spaces(spec: EnvSpec) -> str:
    return f"observations {spec.observation_shapes} and actions {spec.bounds or range(len(spec.actions))}"


def _call_function[T](function: LaunchFunction[T], payload: inline.Payload, *, callbacks: LaunchCallbacks) -> T:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that joblib stops its own workers
    try:
        initialize_worker(payload)
        return function(callbacks=callbacks)
    except Exception as error:
        # Pickling drops `__cause__`, and with it the line of the user's code that failed.
        is_expected = isinstance(error, FreshError | OSError)
        reported_error = FreshError(str(error) if is_expected else repr(error))
        if cause := error.__cause__ if is_expected else error:
            reported_error.add_note("".join(["In the child process:\n", *traceback.format_exception(cause)]))
        raise reported_error from None

"""The processes of a launch, and the allocation of CPU cores to them."""

import socket
import time
from collections.abc import Callable
from dataclasses import replace

import joblib

from freshrl.contracts.manifest import RunManifest
from freshrl.runs.layout import VIDEO_FILE
from freshrl.runs.location import RunLocation
from freshrl.runtime import MAX_LEARNER_THREADS
from freshrl.runtime.launch_options import LaunchOptions
from freshrl.runtime.supervisor import ProcessSpec
from freshrl.storage.run_status import RunStatus

TEACHER_PROCESS = "teacher"
CORES_PER_ACTOR = 4
MAX_DEFAULT_ACTORS = 4
MAX_SLOW_ENV_ACTORS = 8
SLOW_ENV_STEPS, SLOW_ENV_SECONDS = 2000, 15
"""An environment is slow if the actors collect fewer steps in the learner's first seconds. It would accept more."""
LEARNER_NICENESS = 5
"""With few cores, training the FNN on new labels has priority: a later update of the agent learns more."""
FIRST_FNN_TIMEOUT_SECONDS = 600
"""Only for labels that never produce an FNN. With a short timeout, `--steps` could be used up before a slow one."""


def build_service_specs(
    location: RunLocation,
    manifest: RunManifest,
    options: LaunchOptions,
    listener: socket.socket,
    read_status: Callable[[], RunStatus],
) -> list[ProcessSpec]:
    environment, label_count = {"FRESHRL_RUN": str(location.run_directory)}, read_status().labels
    core_count = joblib.cpu_count()
    default_actor_count = min(MAX_DEFAULT_ACTORS, max(1, core_count // CORES_PER_ACTOR)) if options.has_learner else 1
    actor_count = options.actor_count or default_actor_count
    # The Nature encoder's updates are so slow that the actors are mostly idle, and the learner can use their cores.
    reserved_core_count = 0 if manifest.settings.view.trunk == "nature" else actor_count + 1
    learner_thread_count = min(MAX_LEARNER_THREADS, max(1, core_count - reserved_core_count))
    store, fnn_deadline = location.open_store(), time.monotonic() + FIRST_FNN_TIMEOUT_SECONDS

    def is_learner_ready() -> bool:
        """Wait for the FNN if the run starts with labels, so that they shape the first update."""
        expects_fnn = label_count >= manifest.settings.fnn.first_labels
        return not expects_fnn or bool(store.list_keys("fnn")) or time.monotonic() > fnn_deadline

    learner = ProcessSpec(
        "learner",
        ["serve", "learner", "--threads", str(learner_thread_count)],
        environment,
        niceness=LEARNER_NICENESS,
        is_ready_to_start=is_learner_ready,
    )
    can_add_actors = options.has_learner and not (options.actor_count or manifest.settings.learner.wait_for_fnn)
    max_actor_count = max(actor_count, min(MAX_SLOW_ENV_ACTORS, core_count) * can_add_actors)
    actors = [ProcessSpec(f"actor-{index + 1}", ["serve", "actor"], environment) for index in range(max_actor_count)]
    is_env_slow = create_slow_env_check(read_status)
    actors[actor_count:] = [replace(spec, is_ready_to_start=is_env_slow) for spec in actors[actor_count:]]
    interactive_actor = ProcessSpec("interactive-actor", ["serve", "interactive-actor"], environment)
    descriptor = listener.fileno()
    return [
        ProcessSpec(
            "labeling",
            ["serve", "labeling", "--socket", str(descriptor)],
            environment,
            [descriptor],
            runs_user_code=False,
        ),
        *([learner] if options.has_learner else []),
        ProcessSpec("fnn-trainer", ["serve", "fnn-trainer"], environment),
        *actors,
        *([interactive_actor] if "takeover" in manifest.settings.labeling.feedback else []),
    ]


def create_slow_env_check(read_status: Callable[[], RunStatus]) -> Callable[[], bool]:
    """Whether the learner waits for steps, so that each core should run an actor. The first result is final."""
    initial_status, is_slow = read_status(), None

    def is_env_slow() -> bool:
        nonlocal is_slow
        if is_slow is None and (status := read_status()).seconds >= initial_status.seconds + SLOW_ENV_SECONDS:
            is_slow = status.steps < initial_status.steps + SLOW_ENV_STEPS
        return bool(is_slow)

    return is_env_slow


def build_teacher_spec(teacher: str, options: LaunchOptions, link: str) -> ProcessSpec:
    arguments = ["teach", teacher, *options.format_teacher_options()]
    return ProcessSpec(TEACHER_PROCESS, arguments, {"FRESHRL_URL": link}, restart_on_success=False)


def build_final_evaluation_spec(location: RunLocation, options: LaunchOptions, deadline: float) -> ProcessSpec:
    arguments = ["final-evaluation", str(location.run_directory), f"--deadline={deadline}"]
    if options.has_final_score:
        arguments.append(f"--video={location.run_directory / VIDEO_FILE}")
    return ProcessSpec("final-evaluation", arguments, restart_on_success=False)

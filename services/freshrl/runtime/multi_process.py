"""Runs a launch's services, and then its final evaluation, as supervised child processes."""

import math
import time
from contextlib import ExitStack, closing, suppress

from freshrl.contracts.errors import BackendUnavailableError, FreshError
from freshrl.runs.layout import LOG_DIRECTORY
from freshrl.runtime import process_specs
from freshrl.runtime.launch import Launch
from freshrl.runtime.supervisor import Supervisor
from freshrl.storage.run_status import RunStatus

POLL_SECONDS = 0.25
FINAL_EVALUATION_POLL_SECONDS = 0.05
MIN_FINAL_EVALUATION_SECONDS, MAX_FINAL_EVALUATION_SECONDS = 36, 90
FINAL_EVALUATION_EPISODES = 20
"""Between those bounds, the final evaluation gets the time in which training collects this many episodes."""
MAX_FINAL_EVALUATION_FRACTION = 0.3
"""Of `LaunchOptions.minutes`."""
FINAL_EVALUATION_GRACE_SECONDS = 1.5
FINAL_VALIDATION_TIMEOUT_SECONDS = 600
"""Applies if no user is waiting for a score. It is long so that even a busy machine validates the last policy."""


class MultiProcessRunner:
    def __init__(self, launch: Launch) -> None:
        self._launch, self._log_directory = launch, launch.location.run_directory / LOG_DIRECTORY
        self._seen_messages: set[str] = set()

    def train(self, teacher_link: str | None) -> None:
        launch, options = self._launch, self._launch.options
        specs = process_specs.build_service_specs(
            launch.location, launch.manifest, options, launch.listener, launch.read_status
        )
        if options.teacher and teacher_link:
            specs.append(process_specs.build_teacher_spec(options.teacher, options, teacher_link))
        end_time = self._get_training_end_time(MIN_FINAL_EVALUATION_SECONDS)
        with ExitStack() as stack:
            supervisor = stack.enter_context(closing(Supervisor(specs, self._log_directory, self._seen_messages)))
            stack.callback(supervisor.stop_processes)
            report_progress = stack.enter_context(launch.open_progress_report())
            while not launch.received_signals and time.monotonic() < end_time:
                # The services retry during an outage, so a restart would not help.
                with suppress(BackendUnavailableError):
                    status = launch.read_status()
                    if self._is_complete(status, supervisor) or launch.callbacks.should_stop(status):
                        break
                    end_time = self._get_training_end_time(estimate_final_evaluation_seconds(status))
                    launch.report_messages(supervisor.restart_exited_processes())
                    report_progress(status)
                time.sleep(POLL_SECONDS)
            # A short launch ends before the supervisor gives up on a teacher that always fails.
            teacher_error = supervisor.last_errors.get(process_specs.TEACHER_PROCESS)
            if teacher_error and not launch.received_signals and not launch.read_status().labels:
                raise FreshError(f"the teacher failed before its first label: {teacher_error}")

    def evaluate(self) -> list[str]:
        """It runs in a child process, so that the deadline and Ctrl-C apply even if the environment blocks."""
        launch, signal_count = self._launch, len(self._launch.received_signals)
        timeout: float = FINAL_VALIDATION_TIMEOUT_SECONDS
        if launch.options.has_final_score:
            timeout = estimate_final_evaluation_seconds(launch.read_status())
        end_time = min(time.monotonic() + timeout, launch.deadline or math.inf)
        spec = process_specs.build_final_evaluation_spec(
            launch.location, launch.options, end_time - FINAL_EVALUATION_GRACE_SECONDS
        )
        with closing(Supervisor([spec], self._log_directory, self._seen_messages)) as supervisor:

            def is_pending() -> bool:
                return len(launch.received_signals) == signal_count and not supervisor.has_succeeded(spec.name)

            try:
                while is_pending() and time.monotonic() < end_time:
                    launch.report_messages(supervisor.restart_exited_processes())
                    time.sleep(FINAL_EVALUATION_POLL_SECONDS)
                is_timed_out = is_pending()
            finally:
                supervisor.stop_processes(FINAL_EVALUATION_GRACE_SECONDS)
            messages = supervisor.read_messages()
        if is_timed_out and not messages and launch.options.has_final_score:
            return ["No time was left for a score; `freshrl evaluate` gives one."]
        return messages

    def _get_training_end_time(self, evaluation_seconds: float) -> float:
        max_seconds = MAX_FINAL_EVALUATION_FRACTION * 60 * (self._launch.options.minutes or 0)
        return (self._launch.deadline or math.inf) - min(evaluation_seconds, max_seconds)

    def _is_complete(self, status: RunStatus, supervisor: Supervisor) -> bool:
        options = self._launch.options
        if not options.has_learner and supervisor.has_succeeded(process_specs.TEACHER_PROCESS):
            return True
        return status.steps >= (options.steps or math.inf)


def estimate_final_evaluation_seconds(status: RunStatus) -> float:
    """Long episodes need more time, or the last policy could not be validated and selected."""
    seconds = FINAL_EVALUATION_EPISODES * status.seconds / status.episodes if status.episodes else 0
    return min(max(seconds, MIN_FINAL_EVALUATION_SECONDS), MAX_FINAL_EVALUATION_SECONDS)

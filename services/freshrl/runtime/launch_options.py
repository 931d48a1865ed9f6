"""The parameters of a launch: one start of a run's services on this machine."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from freshrl.contracts.errors import FreshError
from freshrl.contracts.teacher import LabelerModelName
from freshrl.storage.run_status import RunStatus

SPREAD_FRACTION = 0.5
"""`person_minutes` is spread over this fraction of `minutes`. Spent at once, it would judge only an untrained agent."""


@dataclass(frozen=True, kw_only=True)
class LaunchOptions:
    """Unlike a run's settings, these may differ each time that it is resumed."""

    minutes: float | None = None
    """The wall-clock limit, including the final evaluation."""
    start_time: float | None = None
    """The `time.monotonic()` value that `minutes` is measured from. Default: the time of the call."""
    steps: int | None = None
    """Stop once the run has this many steps, including those of earlier launches."""
    actor_count: int | None = None
    port: int | None = None
    teacher: str | None = None
    max_labels: int | None = None
    answers_per_minute: float | None = None
    labeler_model: LabelerModelName = "exact"
    person_minutes: float | None = None
    """Limits the teacher's modeled time, including that of earlier launches."""
    start_from: Path | None = None
    """A label bundle to import first."""
    allow_other_env: bool = False
    """`start_from` may be of another environment that has the same spaces."""
    init_from: Path | None = None
    """The directory of the run whose weights a new run starts from."""
    single_process: bool = False
    """Step the services in this process, so that the result depends only on the seed."""
    has_learner: bool = True
    """Without a learner, the launch ends when the teacher does."""
    has_final_score: bool = True
    """If False, the last policy is still validated, but there is no score or video."""
    raise_on_signal: bool = False
    """Raise `FreshError` after a signal has stopped the launch, so that the caller does not continue."""

    def __post_init__(self) -> None:
        if not self.teacher and (self.max_labels is not None or self.answers_per_minute):
            raise FreshError("--labels and --pace limit a simulated teacher, so they need --teacher")
        if not self.teacher and (self.labeler_model != "exact" or self.person_minutes):
            raise FreshError(
                "--labeler-model and --person-minutes apply to a simulated teacher, so they need --teacher"
            )
        if self.allow_other_env and not self.start_from:
            raise FreshError("--other-env applies to imported labels, so it needs --start-from")
        timing_options = {"--minutes": self.minutes, "--pace": self.answers_per_minute, "--actors": self.actor_count}
        excluded_options = ", ".join(name for name, value in timing_options.items() if value)
        if self.single_process and (excluded_options or not self.steps):
            raise FreshError(
                "--single-process needs --steps" + f", and excludes {excluded_options}" * bool(excluded_options)
            )

    def format_teacher_options(self) -> list[str]:
        """For `freshrl teach`."""
        can_spread = self.person_minutes and not self.answers_per_minute
        values = {
            "--labels": self.max_labels,
            "--pace": self.answers_per_minute,
            "--labeler-model": self.labeler_model,
            "--person-minutes": self.person_minutes,
            "--spread": SPREAD_FRACTION * self.minutes if can_spread and self.minutes else None,
        }
        return [f"{option}={value}" for option, value in values.items() if value is not None]


@dataclass(frozen=True)
class RunLinks:
    base_url: str
    label_url: str
    owner_url: str

    def format_lines(self) -> str:
        return f"Label here: {self.label_url}\nWatch here: {self.owner_url}"


def _ignore(_: object) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class LaunchCallbacks:
    """The defaults are silent."""

    on_message: Callable[[str], None] = _ignore
    on_links: Callable[[RunLinks], object] = _ignore
    """Called before the services start. The port already accepts connections."""
    open_status_line: Callable[[], AbstractContextManager[Callable[[str], object]]] = lambda: nullcontext(_ignore)
    """Its context yields a function that replaces the text of the status line."""
    should_stop: Callable[[RunStatus], bool] = lambda _: False
    """Polled during training. True ends training, as a limit does."""


SILENT = LaunchCallbacks()

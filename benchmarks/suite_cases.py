"""The schema of suite.toml."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from freshrl.contracts.settings import FeedbackType
from freshrl.contracts.teacher import LabelerModelName

REPOSITORY_DIRECTORY = Path(__file__).resolve().parents[1]
SERVERS_SUFFIX = "-servers"


class Case(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    env: str
    """A built-in name, a Gymnasium id, or a .toml file relative to the repository."""
    minutes: PositiveFloat
    teacher: str | None = None
    labels: PositiveInt | None = None
    """None selects the teacher's default label budget, unless `person_minutes` is set."""
    feedback: list[FeedbackType] | None = None
    labeler_model: LabelerModelName | None = None
    person_minutes: PositiveFloat | None = None
    person_minutes_plot: str | None = None
    """The title of the panel in which the score is plotted against `person_minutes`."""
    target: float | None = None
    seeds: list[int] = [1, 2, 3]
    preset: str | None = None
    answers_per_minute: PositiveFloat | None = None
    teacher_suspension: tuple[PositiveFloat, PositiveFloat] | None = None
    """The minute at which the teacher is suspended, and the duration in minutes."""
    crowd: Literal["checked", "unchecked"] | None = None
    """crowd_simulation.py labels the run, with or without gold questions and overlap."""
    settings: list[str] = []
    """Arguments of `--set`."""

    @property
    def assignments(self) -> list[str]:
        return self.settings + (["crowd.overlap=1"] if self.crowd == "unchecked" else [])

    def resolve_env(self) -> str:
        return str(REPOSITORY_DIRECTORY / self.env) if self.env.endswith(".toml") else self.env

    def format_command(self) -> str:
        """The equivalent command, without the seed, the crowd and the teacher's suspension."""
        options = [
            ("teacher", self.teacher),
            ("feedback", ",".join(self.feedback or [])),
            ("labeler-model", self.labeler_model),
            ("person-minutes", self.person_minutes and f"{self.person_minutes:g}"),
            ("labels", self.labels),
            ("pace", self.answers_per_minute and f"{self.answers_per_minute:g}"),
            ("minutes", f"{self.minutes:g}"),
            ("preset", self.preset),
            *(("set", assignment) for assignment in self.assignments),
        ]
        return " ".join(["freshrl run", self.env, *(f"--{name} {value}" for name, value in options if value)])


class Suite(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    learning_version: PositiveInt
    cases: dict[str, Case]


def load_suite(path: Path) -> Suite:
    return Suite.model_validate(tomllib.loads(path.read_text()))

"""Arguments and options that commands of several modules take."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from freshrl.runs.base_url import find_base_url
from freshrl.runtime import DEFAULT_PORT

LOCAL_URL = f"http://127.0.0.1:{DEFAULT_PORT}"


class LabelerModelChoice(StrEnum):
    EXACT = "exact"
    REALISTIC = "realistic"


def validate_positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise BadParameter(f"must be a number above 0 and finite, not {value}")
    return value


def resolve_base_url(base_url: str | None, run_directory: Path) -> str:
    return base_url or find_base_url(run_directory) or LOCAL_URL


RunDirectory = Annotated[Path, Argument(metavar="DIR", help="The run's directory, or its name on the servers.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
BaseUrl = Annotated[
    str | None,
    Option("--url", help=f"The URL at which labelers reach the run. Default: its last local one, or {LOCAL_URL}."),
]
AllowOtherEnv = Annotated[
    bool, Option("--other-env", help="Accept labels from another environment that has the same spaces.")
]
MaxLabels = Annotated[int | None, Option("--labels", min=0, help="The most labels that the teacher gives.")]
AnswersPerMinute = Annotated[
    float | None, Option("--pace", callback=validate_positive, help="Limit the teacher to this many answers a minute.")
]
LabelerModel = Annotated[
    LabelerModelChoice, Option("--labeler-model", help="`realistic` gives the teacher a model of a person's errors.")
]
PersonMinutes = Annotated[
    float | None,
    Option(
        "--person-minutes",
        callback=validate_positive,
        help="Stop the teacher once its feedback would have taken a person this long. Replaces its default --labels.",
    ),
]
Wait = Annotated[bool, Option("--wait", help="Retry until the servers are available and, for `serve`, the run exists.")]

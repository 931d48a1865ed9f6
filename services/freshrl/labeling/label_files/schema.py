"""The schema of a label file, which has one row per answer."""

import re
import warnings
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, cast, get_args

import dateutil.parser
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat, NonNegativeInt

from freshrl.contracts.labeler_api import Comment, LabelerStatus, Name
from freshrl.contracts.labels import Verdict
from freshrl.contracts.messages import LabelKind

EPOCH_SECONDS_RANGE = 10**9, 10**10
"""The years 2001 to 2286. Units differ by a factor of 1,000, so a number is within this range in at most one."""
TASK_PATTERN = rf"^[0-9a-f]{{32}}:[0-9]{{1,6}}:({'|'.join(get_args(LabelKind))})$"


def _normalize_keyword(value: Any) -> Any:
    return value.strip().lower().replace("not sure", "unsure") if isinstance(value, str) else value


def _parse_unambiguous_time(text: str) -> datetime:
    """Parse `text` both day first and month first. The defaults differ, so a missing field is ambiguous too."""
    defaults = {False: datetime(1, 1, 1), True: datetime(2, 2, 2)}
    try:
        with warnings.catch_warnings(action="error"):  # dateutil warns about a time zone name that it ignores
            candidates = {
                dateutil.parser.parse(text, default=default, dayfirst=is_day_first)
                for is_day_first, default in defaults.items()
            }
    except OverflowError, Warning:
        candidates = set()
    # dateutil inverts the sign of an offset such as UTC+2, as POSIX does.
    if len(candidates) != 1 or re.search(r"(UTC|GMT) ?[+-]", text):
        raise ValueError("it could be several dates: write it as 2027-01-31T14:30:00Z")
    return candidates.pop()


def _parse_epoch_time(number: float) -> datetime | None:
    """`DataFrame.to_json` writes times in seconds, milliseconds, microseconds or nanoseconds since 1970."""
    for units_per_second in 1, 10**3, 10**6, 10**9:
        if EPOCH_SECONDS_RANGE[0] * units_per_second <= number < EPOCH_SECONDS_RANGE[1] * units_per_second:
            return datetime.fromtimestamp(number / units_per_second, UTC)
    return None


def _join_lines(value: Any) -> str:
    return re.sub(r"[\t-\r\x1c-\x1f]+", " ", str(value))


def _parse_timestamp(value: Any) -> Any:
    """Accept any unambiguous format. The default time zone is UTC."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip())
        except ValueError:
            value = _parse_unambiguous_time(value)
    elif isinstance(value, int | float):
        value = _parse_epoch_time(value)
    if not isinstance(value, datetime):
        raise ValueError("expected a timestamp such as 2027-01-31T14:30:00Z")
    return value if value.tzinfo else value.replace(tzinfo=UTC)


def _remove_zero_fraction(value: Any) -> Any:
    """pandas reads an integer column with empty cells as floats, and may write them with a decimal comma."""
    if not isinstance(value, str):
        return value
    if re.search(r"[.,][0-9]{3}$", value := value.strip()):
        raise ValueError("it could have a thousands separator or a fraction: write only digits")
    return re.sub(r"[.,]0*$", "", value)


def format_vector(vector: list[float]) -> str:
    """Without commas or a leading sign, so that a spreadsheet keeps it as text."""
    return f"[{' '.join(map(repr, vector))}]"


def _split_vector(value: Any) -> Any:
    """Accept a list, a number, or text as `format_vector`, Python or NumPy writes it."""
    if not isinstance(value, str):
        return [value] if isinstance(value, float | int) else value
    if re.search(r"(?<![0-9.])[0-9]+,[0-9]", value):
        raise ValueError("a comma between digits is ambiguous: write a decimal point, and a space between numbers")
    return re.split(r"\s*,\s*|\s+", value.strip().removeprefix("[").removesuffix("]").strip())


Keyword = BeforeValidator(_normalize_keyword)


class LabelRecord(BaseModel):
    """The columns that an import reads. An export adds derived columns, which `COLUMNS` lists."""

    task: Annotated[str, Keyword, Field(pattern=TASK_PATTERN)]
    worker: Annotated[Name, BeforeValidator(lambda value: str(value).strip())] = ""
    """Empty where pandas has read a name such as NA as a missing value."""
    label: Annotated[Verdict, Keyword]
    better: Annotated[str | None, BeforeValidator(lambda value: str(value).strip())] = None
    comment: Annotated[Comment | None, BeforeValidator(_join_lines)] = None
    answered_at: Annotated[datetime | None, BeforeValidator(_parse_timestamp)] = None
    source: Annotated[Literal["person", "simulated"] | None, Keyword] = None
    standing: Annotated[LabelerStatus, Keyword] = "qualifying"
    purpose: Annotated[Literal["training", "gold", "check"], Keyword] = "training"
    last_step: Annotated[NonNegativeInt | None, BeforeValidator(_remove_zero_fraction)] = None
    better_vector: Annotated[list[FiniteFloat] | None, BeforeValidator(_split_vector)] = None

    @property
    def question(self) -> tuple[str, int, LabelKind]:
        clip_id, step, kind = self.task.split(":")
        return clip_id, int(step), cast("LabelKind", kind)


REQUIRED_COLUMNS = "task", "worker", "label"
_APPENDED_COLUMNS = "last_step", "better_vector"
"""These come last, so that the other columns have the same indices as in a file of version 0.5.0."""
COLUMNS = (
    *(name for name in LabelRecord.model_fields if name not in _APPENDED_COLUMNS),
    *("clip", "step", "kind", "action", "weight"),
    *_APPENDED_COLUMNS,
)

"""Converts `--feedback` to a setting."""

from collections.abc import Sequence
from typing import get_args

from freshrl.contracts.errors import FreshError
from freshrl.contracts.settings import FeedbackType
from freshrl.runs.overrides import SettingOverrides


def build_feedback_overrides(feedback: str | Sequence[str] | None) -> SettingOverrides:
    """A string holds comma-separated types. Their order is normalized, so that it does not matter on resuming."""
    if feedback is None:
        return {}
    names = [name.strip() for name in feedback.split(",")] if isinstance(feedback, str) else list(feedback)
    known_names = get_args(FeedbackType)
    if not names or not set(names) <= set(known_names):
        raise FreshError(
            f"--feedback is {feedback!r}; expected one or more of {', '.join(known_names)}, separated by commas"
        )
    return {"labeling.feedback": [name for name in known_names if name in names]}

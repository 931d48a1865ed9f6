"""What a person is shown when they cannot start or continue labeling."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

ExitReason = Literal[
    "completed", "paused", "failed", "banned", "erased", "declined", "full", "closed", "busy", "ineligible"
]
"""The last five precede consent. `busy`: the participant is still active in another study of the run."""


class ExitMessage(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    reason: ExitReason
    title: str
    text: str
    """The cause, and the next step."""
    are_answers_used: bool
    code: str | None
    """The code to submit to the crowdsourcing platform."""
    url: str | None
    """The platform's URL that submits `code`."""

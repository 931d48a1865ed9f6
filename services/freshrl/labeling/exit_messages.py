"""The wording of each exit, and the platform code that goes with it."""

from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from freshrl.contracts.exits import ExitMessage, ExitReason
from freshrl.contracts.owner_api import SignupConfig

RETURN_STEP = "Please return your submission on the site that sent you."
PAYMENT_STEP = "Message the researcher there about payment for your time."
CODE_STEP = "Submit this code on the site that sent you."
PROLIFIC_CODE_PARAMETER = "cc"


class Wording(NamedTuple):
    title: str
    cause: str
    invitee_step: str = ""
    """The next step for a labeler who did not come through a sign-up link."""
    participant_step: str = RETURN_STEP
    """The next step for a participant whose exit has no code."""


WORDINGS: dict[ExitReason, Wording] = {
    "completed": Wording("That is all. Thank you!", "", participant_step=""),
    "paused": Wording(
        "Your labeling is paused",
        "This page continues by itself if you are resumed.",
        "Ask whoever invited you why.",
        "If you cannot wait, message the researcher on the site that sent you about payment for your time.",
    ),
    "failed": Wording(
        "Your labeling has ended",
        "Too many of your answers to the check questions differed from the expected ones, or were skipped. "
        "Your answers will not be used.",
        "Whoever invited you can let you try again.",
        f"{RETURN_STEP} {PAYMENT_STEP}",
    ),
    "banned": Wording(
        "You have been removed from this study",
        "The researcher ended your labeling. Your answers will not be used.",
        "Ask whoever invited you why.",
        f"{RETURN_STEP} {PAYMENT_STEP}",
    ),
    "erased": Wording(
        "Your data has been erased",
        "Your name, ids and comments have been deleted. Your answers will not be used.",
        "You may close this page.",
        "If your submission is still open on the site that sent you, please return it.",
    ),
    "declined": Wording("You did not consent", "Nothing has been recorded."),
    "full": Wording(
        "This study is full",
        "Nothing has been recorded. This page continues if a place becomes free in the next few minutes.",
        participant_step="If you cannot wait, please return your submission on the site that sent you.",
    ),
    "closed": Wording("This study is closed", "It takes no new participants. Nothing has been recorded."),
    "busy": Wording(
        "You are already taking part through another link",
        "Finish there first. This page continues once you have, or have been inactive there for a while.",
        participant_step="If you cannot wait, please return your submission on the site that sent you.",
    ),
    "ineligible": Wording(
        "You cannot take part in this study",
        "Your id has taken part before, and cannot start again. Nothing new has been recorded.",
    ),
}


def get_exit_code(reason: ExitReason, config: SignupConfig) -> str | None:
    codes = {"completed": config.completion_code, "failed": config.failure_code, "declined": config.decline_code}
    return config.full_code if reason in ("full", "closed", "busy", "ineligible") else codes.get(reason)


def build_exit_message(
    reason: ExitReason, config: SignupConfig | None, *, issued_code: str | None = None, is_excluded: bool = False
) -> ExitMessage:
    """`config` is None for an invited labeler. `issued_code` takes precedence over the code in `config`."""
    wording, code, url = WORDINGS[reason], None, None
    next_step = wording.invitee_step
    if config:
        code = issued_code or get_exit_code(reason, config)
        url = config.completion_url if reason == "completed" else _build_code_url(config, code)
        next_step = CODE_STEP if code else wording.participant_step
    return ExitMessage(
        reason=reason,
        title=wording.title,
        text=f"{wording.cause} {next_step}".strip(),
        are_answers_used=reason in ("completed", "paused") and not is_excluded,
        code=code,
        url=url,
    )


def _build_code_url(config: SignupConfig, code: str | None) -> str | None:
    """`completion_url` with `code` instead of the completion code. None unless its query holds that code."""
    if not code or not config.completion_url:
        return None
    url = urlsplit(config.completion_url)
    query = parse_qsl(url.query, keep_blank_values=True)
    new_query = [
        (name, code if name == PROLIFIC_CODE_PARAMETER or value == config.completion_code else value)
        for name, value in query
    ]
    return url._replace(query=urlencode(new_query)).geturl() if new_query != query else None

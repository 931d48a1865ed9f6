"""Request and response bodies of the HTTP API for crowd sign-up and for the owner's page."""

from datetime import datetime
from typing import Annotated, Literal, Self
from urllib.parse import parse_qsl

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator, model_validator
from pydantic_core import PydanticCustomError

from freshrl.contracts.exits import ExitMessage
from freshrl.contracts.labeler_api import ApiModel, LabelerStatus, Name, PublicEnvSpec, Role, ValidationScore


def _describe_pattern(description: str) -> WrapValidator:
    """Reports a pattern mismatch with `description` instead of the regular expression."""

    def validate_text(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError as error:
            if error.errors()[0]["type"] != "string_pattern_mismatch":
                raise
            raise PydanticCustomError("text_format", "expected {format}", {"format": description}) from error

    return WrapValidator(validate_text)


PositiveCount = Annotated[int, Field(ge=1, le=1_000_000_000)]
SingleLine = Annotated[Name, _describe_pattern("one line of text, without tabs or other control characters")]
CompletionUrl = Annotated[
    str,
    Field(pattern=r"^https?://[!-~]+$", max_length=2000),
    _describe_pattern("an ASCII URL that starts with https:// or http:// and has no spaces"),
]
UrlParameter = Annotated[
    str,
    Field(pattern=r"^[A-Za-z0-9_.@+-]{1,100}$"),
    _describe_pattern("a link parameter of 1 to 100 letters, digits or the characters _ . @ + -"),
]
"""A platform's unfilled placeholder does not match, so it cannot map many people to one labeler."""
ModerationAction = Literal["pause", "resume", "ban"]
SubmissionState = Literal["in_progress", "completed", "abandoned", "paused", "failed", "banned", "erased"]
Payment = Literal["approve", "partial", "none"]
"""`partial`: the participant was stopped without a code, and is owed payment for the time spent."""


class SignupConfig(ApiModel):
    """The configuration of a sign-up link, which a whole crowd shares. The defaults suit Prolific."""

    consent: Annotated[
        str,
        Field(min_length=1, max_length=8000, pattern=r"^[^\x00]+$"),
        _describe_pattern("text without NUL characters"),
    ]
    quota: PositiveCount = 300
    """The number of answers that completes one participant's work."""
    places: PositiveCount = 100
    """The maximum number of submissions that are completed or in progress."""
    idle_minutes: PositiveCount = 5
    """A participant who gives no answer for this long no longer counts towards `places`, but may still finish."""
    id_parameter: UrlParameter = "PROLIFIC_PID"
    other_parameters: Annotated[list[UrlParameter], Field(max_length=8)] = ["STUDY_ID", "SESSION_ID"]
    completion_url: CompletionUrl | None = None
    completion_code: SingleLine | None = None
    failure_code: SingleLine | None = None
    """For a participant who fails the gold screening. An exit without a code asks to return the submission."""
    decline_code: SingleLine | None = None
    """For a person who does not consent."""
    full_code: SingleLine | None = None
    """For a person who is not admitted."""

    @model_validator(mode="after")
    def _validate_distinct_codes(self) -> Self:
        """Anyone can see the other codes without labeling, so they must not equal one that is paid."""
        codes = {name: getattr(self, name) for name in ("failure_code", "decline_code", "full_code")}
        url_values = [value for _, value in parse_qsl((self.completion_url or "").partition("?")[2])]
        for name, code in codes.items():
            if code and (code in (self.completion_code, *url_values) or list(codes.values()).count(code) > 1):
                message = "{name}={code} is the code of another exit too: each exit needs its own"
                raise PydanticCustomError("duplicate_code", message, {"name": name, "code": repr(code)})
        return self


class SignupLinkReport(ApiModel):
    id: str
    token: str | None
    """None if the release that created the link stored only its hash."""
    config: SignupConfig
    is_closed: bool
    """A closed link admits no new participant."""
    taken_places: int
    state_counts: dict[SubmissionState, int]
    budget_shortfall: int
    """The number of answers by which the run's budget is too small to fill this link, after the older links."""


class SignupLinkUpdate(ApiModel):
    id: Annotated[str, Field(max_length=100)]
    config: SignupConfig | None = None
    is_closed: bool | None = None


class SignupInfo(ApiModel):
    game: str
    consent: str
    quota: int
    parameters: list[str]
    decline_exit: ExitMessage


class AdmissionResponse(ApiModel):
    exit: ExitMessage | None
    """None if the participant would be admitted."""
    is_returning: bool
    """True if the participant has already consented to this submission."""


class SignupRequest(ApiModel):
    parameters: Annotated[dict[UrlParameter, UrlParameter], Field(max_length=9)]


class InvitationRequest(ApiModel):
    name: SingleLine
    quota: PositiveCount | None = None
    reissue: bool = False
    """Add a link for the existing labeler `name`. Without it, `name` must be unused."""


class LinkReport(ApiModel):
    id: str
    """A prefix of the token's SHA-256 hash. It grants no access."""
    kind: Literal["labeler", "teacher", "owner", "crowd"]
    """An `owner` link opens the owner's page."""
    name: str | None
    """The labeler's name. None for a crowd link."""
    created_at: datetime | None
    """None if the release that created the link did not record it."""
    revoked_at: datetime | None


class LinkList(ApiModel):
    links: list[LinkReport]
    current_id: str
    """The id of the link that made this request."""


class RevocationRequest(ApiModel):
    target: Annotated[str, Field(min_length=1, max_length=4000)]
    """A link's id, the link itself, or a labeler's name for all of that labeler's links."""


class TokenResponse(ApiModel):
    token: str


class ModerationRequest(ApiModel):
    order: ModerationAction


class CountBody(ApiModel):
    count: Annotated[int, Field(ge=0, le=1_000_000_000)] | None


class LabelerReport(ApiModel):
    id: int
    name: str
    role: Role
    standing: LabelerStatus
    answered: int
    labels: int
    quota: int | None
    pace: float | None
    """Answers per minute, excluding idle time."""
    agreement: float | None
    """The fraction of other labelers' verdicts on the same questions that match this labeler's."""
    gold_asked: int
    gold_right: int
    reliability: float | None
    weight: float
    """The training weight of the labeler's labels."""
    comment: str | None
    visit: dict[str, str] | None
    """The URL parameters with which the labeler last signed up."""
    is_erased: bool


class CrowdReport(ApiModel):
    labelers: list[LabelerReport]
    gold: int
    budget: int | None
    spent: int
    """The number of answers that a budget counts: those of all labelers except the owner."""
    training_labels: int
    """The number of labels, without answers to gold tasks and labels of banned or failed labelers."""


class ErasureResponse(ApiModel):
    pseudonym: str
    """The labeler's new name. It is also a participant's `worker` in earlier exports."""


class SubmissionReport(ApiModel):
    """One participant's part in one study."""

    id: int
    participant_id: str | None
    """None once erased."""
    parameters: dict[str, str]
    """The other URL parameters, such as the study and session ids."""
    link_id: str
    study: str
    """The parameter STUDY_ID, or else `link_id`."""
    state: SubmissionState
    payment: Payment
    code: str | None
    """The code that the participant has been shown."""
    answered: int
    minutes: float
    """From consent to the last answer."""
    consented_at: datetime


class ApprovalList(ApiModel):
    study: str
    participant_ids: list[str]
    """An id that a spreadsheet would evaluate as a formula is prefixed with an apostrophe."""


class PaymentReport(ApiModel):
    submissions: list[SubmissionReport]
    approvals: list[ApprovalList]


class RunOverview(ApiModel):
    game: PublicEnvSpec
    steps: int
    training_score: float | None
    scores: list[ValidationScore]
    held_out_labels: int
    held_out_right: int
    queue: int
    """The number of questions waiting for their first labeler."""
    alive: dict[str, bool]
    showcase: int | None
    """The version of the latest policy that has a preview."""
    crowd: CrowdReport

"""The routes of the consent page. They take a sign-up link's token."""

from fastapi import APIRouter

from freshrl.contracts.owner_api import AdmissionResponse, SignupInfo, SignupRequest, TokenResponse
from freshrl.labeling.api.auth import Context, CurrentSignupLink
from freshrl.labeling.exit_messages import build_exit_message

router = APIRouter(prefix="/api/join")


@router.get("")
def get_signup_info(cached_link: CurrentSignupLink, context: Context) -> SignupInfo:
    """The consent text and the conditions of participation. Requires a sign-up link's token."""
    link = context.signup_links.reload_link(cached_link)
    return SignupInfo(
        game=context.manifest.env.name,
        consent=link.config.consent,
        quota=link.config.quota,
        parameters=link.parameters,
        decline_exit=build_exit_message("declined", link.config),
    )


@router.post("/admission")
def preview_admission(link: CurrentSignupLink, context: Context, body: SignupRequest) -> AdmissionResponse:
    """Whether the participant would be admitted. Nothing is stored."""
    return context.signup_links.preview_admission(link, body.parameters)


@router.post("")
def register_participant(link: CurrentSignupLink, context: Context, body: SignupRequest) -> TokenResponse:
    """Record consent, and return the participant's own token."""
    return TokenResponse(token=context.signup_links.register_participant(link, body.parameters))

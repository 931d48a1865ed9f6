"""Creates the links that admit labelers to a run."""

import secrets

from freshrl.contracts.config_files import validate_model
from freshrl.contracts.errors import FreshError
from freshrl.contracts.labeler_api import format_link
from freshrl.contracts.owner_api import InvitationRequest, SignupConfig
from freshrl.labeling.labelers import OWNER, LabelerRepository
from freshrl.labeling.signup_links import SignupLinkRepository
from freshrl.runs.location import RunLocation, StrPath


def create_invitation_link(
    run_directory: StrPath,
    base_url: str,
    *,
    name: str | None = None,
    is_teacher: bool = False,
    is_owner: bool = False,
    reissue: bool = False,
    quota: int | None = None,
) -> str:
    """A link for one labeler, or for the owner's page. With `reissue`, the labeler `name` must exist."""
    if is_teacher and is_owner:
        raise FreshError("--teacher and --owner are mutually exclusive")
    if name is None and (quota is not None or reissue):
        raise FreshError(f"{'--reissue' if reissue else '--quota'} needs --name")
    manifest, _, database = RunLocation.from_directory(run_directory).open()
    repository = LabelerRepository(database, manifest.run)
    if name is not None:
        name = validate_model(InvitationRequest, name=name, quota=quota).name
        issue_token = repository.reissue_token if reissue else repository.create_labeler
    elif is_teacher or is_owner:
        name, issue_token = "teacher" if is_teacher else OWNER, repository.invite_labeler
    else:
        # Random, because an import merges labelers of different runs by name.
        name, issue_token = f"labeler-{secrets.token_hex(4)}", repository.create_labeler
    token = issue_token(name, "teacher" if is_teacher else "person", quota=quota, has_owner_access=is_owner)
    return format_link(base_url, token, "owner" if is_owner else "label")


def create_signup_link(run_directory: StrPath, base_url: str, config: SignupConfig) -> str:
    """One link for all the participants of a crowdsourcing platform."""
    manifest, store, database = RunLocation.from_directory(run_directory).open()
    return format_link(base_url, SignupLinkRepository(database, store, manifest.run).create_link(config), "join")

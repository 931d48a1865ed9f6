"""The routes for the owner's page."""

import pathlib
import shutil
import tempfile
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from freshrl.contracts.artifacts import PreviewHeader
from freshrl.contracts.labeler_api import PublicEnvSpec
from freshrl.contracts.owner_api import (
    CountBody,
    ErasureResponse,
    InvitationRequest,
    LinkList,
    LinkReport,
    ModerationRequest,
    PaymentReport,
    RevocationRequest,
    RunOverview,
    SignupConfig,
    SignupLinkReport,
    SignupLinkUpdate,
    TokenResponse,
)
from freshrl.labeling.api.auth import Bearer, Context, get_authenticator, require_owner
from freshrl.labeling.api.labeler_routes import declare_binary_response
from freshrl.labeling.label_files.exporter import export_labels
from freshrl.labeling.links import get_link_id
from freshrl.labeling.payments import format_payments_csv, read_payment_report
from freshrl.labeling.tokens import hash_token
from freshrl.storage.run_status import read_status

PolicyVersion = Annotated[int, Path(ge=0, lt=2**53)]
LabelerId = Annotated[int, Path(alias="labeler", ge=0, lt=2**53)]
FileFormat = Annotated[Literal["csv", "jsonl", "parquet", "zip"], Path(alias="ending")]

router = APIRouter(prefix="/api/owner", dependencies=[Depends(require_owner)])


@router.get("/overview")
def get_overview(context: Context) -> RunOverview:
    """All statistics on the owner's page."""
    status, fnn_header = read_status(context.manifest, context.database), context.run_monitor.get_fnn_header()
    return RunOverview(
        game=PublicEnvSpec.model_validate(context.manifest.env),
        steps=status.steps,
        training_score=status.training_score,
        scores=context.run_monitor.get_scores(),
        held_out_labels=fnn_header.held_out_labels if fnn_header else 0,
        held_out_right=fnn_header.held_out_right if fnn_header else 0,
        queue=context.task_queue.get_queue_depth(for_teacher=False).question_count,
        alive=context.run_monitor.get_liveness(),
        showcase=context.run_monitor.get_preview_version(),
        crowd=context.moderation.get_report(),
    )


@router.get("/showcases/{version}")
def get_preview(context: Context, version: PolicyVersion) -> PreviewHeader:
    """A recent policy's actions, and the FNN's predictions at each step."""
    return context.run_monitor.get_preview(version).header


@router.get("/showcases/{version}/pictures", **declare_binary_response("image/png"))
def get_preview_frames(context: Context, version: PolicyVersion) -> Response:
    """The preview's RGB frames, in a grid."""
    return Response(context.run_monitor.get_preview(version).arrays["png"].tobytes(), media_type="image/png")


@router.post("/invitations")
def create_invitation(context: Context, body: InvitationRequest) -> TokenResponse:
    """Return the token of one person's link. 409 if the name is taken, unless `reissue` is set."""
    repository = context.labeler_repository
    issue_token = repository.reissue_token if body.reissue else repository.create_labeler
    return TokenResponse(token=issue_token(body.name, "person", quota=body.quota))


@router.get("/links")
def list_links(context: Context, bearer: Bearer) -> LinkList:
    """All labeler, crowd and owner links, revoked ones included, oldest first."""
    return LinkList(links=context.links.list_links(), current_id=get_link_id(hash_token(bearer.credentials)))


@router.post("/revocations")
async def revoke_links(request: Request, context: Context, body: RevocationRequest) -> list[LinkReport]:
    """Revoke the matching links, and return them. Labels are kept. Idempotent."""
    revoked_links = await run_in_threadpool(context.links.revoke_links, body.target)
    get_authenticator(request).revocation_cache.invalidate()
    return revoked_links


@router.post("/entrances")
def create_signup_link(context: Context, body: SignupConfig) -> TokenResponse:
    """Return the token of a sign-up link that a whole crowd shares. 422 if the run has no gold questions."""
    return TokenResponse(token=context.signup_links.create_link(body))


@router.get("/entrances")
def list_signup_links(context: Context) -> list[SignupLinkReport]:
    """The sign-up links that are not revoked, oldest first."""
    return context.signup_links.list_links()


@router.patch("/entrances", status_code=204)
def update_signup_link(context: Context, body: SignupLinkUpdate) -> None:
    """Replace a sign-up link's configuration, close it or reopen it."""
    context.signup_links.update_link(body.id, config=body.config, is_closed=body.is_closed)


@router.get("/payments")
def get_payments(context: Context) -> PaymentReport:
    """Every submission with what is owed for it, and each study's ids for bulk approval."""
    return read_payment_report(context.database, context.manifest.run)


@router.get("/payments.csv", **declare_binary_response("text/csv"))
def download_payments(context: Context) -> Response:
    """The output of `freshrl crowd payments --csv`."""
    return Response(format_payments_csv(get_payments(context).submissions), media_type="text/csv")


@router.delete("/labelers/{labeler}")
def erase_labeler(context: Context, labeler_id: LabelerId) -> ErasureResponse:
    """Permanently remove a labeler's name, ids and comments, and take the labels out of training. Idempotent."""
    return ErasureResponse(pseudonym=context.moderation.erase_labeler(labeler_id))


@router.post("/labelers/{labeler}", status_code=204)
def moderate_labeler(context: Context, labeler_id: LabelerId, body: ModerationRequest) -> None:
    """Pause, resume or ban a labeler."""
    context.moderation.apply_action(labeler_id, body.order)


@router.put("/gold")
def make_gold(context: Context, body: CountBody) -> CountBody:
    """Replace the gold questions with up to `count` of the owner's labels."""
    return CountBody(count=context.moderation.make_gold(body.count or 0))


@router.put("/budget", status_code=204)
def set_budget(context: Context, body: CountBody) -> None:
    """Limit the answers of all labelers except the owner to `count`. `null` removes the limit."""
    context.moderation.set_budget(body.count)


@router.get("/labels/{ending}", **declare_binary_response("application/octet-stream"))
def download_labels(context: Context, file_format: FileFormat) -> Response:
    """The file that `freshrl labels export` writes."""
    with tempfile.TemporaryDirectory(delete=False) as directory:
        path = pathlib.Path(directory, f"labels.{file_format}")
        try:
            export_labels(context.manifest, context.store, context.database, path)
        except BaseException:
            shutil.rmtree(directory)
            raise
    cleanup = BackgroundTask(shutil.rmtree, directory)
    return FileResponse(path, media_type="application/octet-stream", filename=path.name, background=cleanup)

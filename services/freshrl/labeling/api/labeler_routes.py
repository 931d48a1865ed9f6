"""The routes for labelers, which people and simulated teachers share."""

from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from fastapi.concurrency import run_in_threadpool

from freshrl.contracts import object_keys
from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.labeler_api import (
    Answer,
    LabelerProgress,
    PublicEnvSpec,
    Session,
    Task,
    ValidationScore,
)
from freshrl.contracts.messages import ClipDetails, QuestionKind
from freshrl.labeling.answers import AnswerRequest
from freshrl.labeling.api.auth import Context, CurrentLabeler
from freshrl.labeling.api.direct_route import DirectRoute
from freshrl.labeling.errors import ForbiddenError
from freshrl.labeling.group_commit import call_each
from freshrl.labeling.labeler_status import get_session_state
from freshrl.labeling.session_exits import resolve_session

CLIP_ID_PATTERN = r"^[0-9a-f]{32}$"
ClipId = Annotated[str, Path(alias="clip", pattern=CLIP_ID_PATTERN)]
Index = Annotated[int, Path(ge=0, le=100_000)]

router = APIRouter(prefix="/api", route_class=DirectRoute)


def declare_binary_response(media_type: str) -> dict[str, Any]:
    """Keyword arguments for a route decorator."""
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.put("/clips/{clip}/steps/{step}/{kind}")
async def submit_answer(
    caller: CurrentLabeler, context: Context, clip_id: ClipId, step: Index, kind: QuestionKind, body: Answer
) -> LabelerProgress:
    """Label the action or the state at any step of the clip, or compare its segments at step 0. Idempotent."""
    request = AnswerRequest(caller, clip_id, step, kind, body)
    return await context.group_committer.commit_write(caller, context.answer_repository.set_answers, request)


@router.delete("/clips/{clip}/steps/{step}/{kind}")
async def withdraw_answer(
    caller: CurrentLabeler, context: Context, clip_id: ClipId, step: Index, kind: QuestionKind
) -> LabelerProgress:
    """Withdraw an answer. Idempotent."""
    request = AnswerRequest(caller, clip_id, step, kind, None)
    return await context.group_committer.commit_write(caller, context.answer_repository.set_answers, request)


@router.post("/tasks")
async def lease_task(
    caller: CurrentLabeler,
    context: Context,
    excluded_clip_id: Annotated[str | None, Query(alias="besides", pattern=CLIP_ID_PATTERN)] = None,
    includes_details: Annotated[bool, Query(alias="details")] = False,
) -> Task | None:
    """Lease a clip. The caller's unfinished clip takes precedence, unless its id is `besides`.

    `null` if the queue is empty, or the session's state is not `open`.
    """
    lease = partial(context.task_queue.lease_task, caller, excluded_clip_id)
    task = await context.group_committer.commit_write(caller, call_each, lease)
    if task and includes_details and not task.details:
        with suppress(InvalidDataError):  # the client needs the clip's id to skip it
            task.details = await run_in_threadpool(context.clip_content.get_details, task.clip)
    return task


@router.get("/clips/{clip}/pictures", **declare_binary_response("image/png"))
def get_sprite_sheet(
    caller: CurrentLabeler, context: Context, clip_id: ClipId, rendered_only: bool = False
) -> Response:
    """The RGB frames of all steps, stacked vertically in one PNG. Unlike a video, it is lossless and seeks exactly.

    A step that was not rendered repeats the previous frame. With `rendered_only`, the frames are those of the clip's
    `rendered_steps` instead.
    """
    context.task_queue.validate_clip_access(caller, clip_id)
    return Response(context.clip_content.get_sprite_sheet(clip_id, rendered_only), media_type="image/png")


@router.get("/clips/{clip}/details")
def get_clip_details(caller: CurrentLabeler, context: Context, clip_id: ClipId) -> ClipDetails:
    """What a client needs besides the sprite sheet to show the clip."""
    context.task_queue.validate_clip_access(caller, clip_id)
    return context.clip_content.get_details(clip_id)


@router.get("/clips/{clip}/sidecar", **declare_binary_response("application/octet-stream"))
def get_privileged_state(caller: CurrentLabeler, context: Context, clip_id: ClipId) -> Response:
    """The environment's internal state at the steps that have questions. For simulated teachers only."""
    if caller.role != "teacher":
        raise ForbiddenError(f"privileged state requires a token with role='teacher', not role={caller.role!r}")
    context.task_queue.validate_clip_access(caller, clip_id)
    data = context.store.get(object_keys.format_privileged_state_key(clip_id))
    return Response(data, media_type="application/octet-stream")


@router.get("/clips/{clip}/answers")
def get_answers(caller: CurrentLabeler, context: Context, clip_id: ClipId) -> dict[str, Answer]:
    """The caller's current answers on this clip, keyed by `STEP/KIND`. A client needs them to undo a change."""
    context.task_queue.validate_clip_access(caller, clip_id)
    return context.answer_repository.get_answers(caller, clip_id)


@router.post("/clips/{clip}/finish", status_code=204)
async def finish_task(caller: CurrentLabeler, context: Context, clip_id: ClipId) -> None:
    """End the task. Its unanswered questions are skipped."""
    finish = partial(context.task_queue.finish_task, caller, clip_id)
    await context.group_committer.commit_write(caller, call_each, finish)


@router.get("/session")
def get_session(caller: CurrentLabeler, context: Context) -> Session:
    """The caller's identity and progress, and the environment."""
    resolved_session = resolve_session(context.database, caller.id, context.manifest.settings.crowd)
    labeler = resolved_session.labeler
    return Session(
        name=labeler.name,
        role=labeler.role,
        game=PublicEnvSpec.model_validate(context.manifest.env),
        feedback=context.manifest.settings.labeling.feedback,
        key=f"{context.manifest.run} {labeler.id}",
        tally=labeler.progress,
        state=get_session_state(labeler),
        quota=labeler.quota,
        completion=resolved_session.completion,
        exit=resolved_session.exit_message,
    )


@router.get("/examples/{number}", **declare_binary_response("image/png"))
def get_example_image(_: CurrentLabeler, context: Context, number: Index) -> Response:
    """The image of one of the examples in the environment's instructions."""
    return Response(context.store.get(object_keys.format_example_key(number)), media_type="image/png")


@router.get("/scores")
def list_scores(_: CurrentLabeler, context: Context) -> list[ValidationScore]:
    """The agent's validation scores, oldest first."""
    return context.run_monitor.get_scores()

"""Relays live play between a labeler and an interactive actor, and stores the labels that the actor reports.

Each direction handles one message at a time, so a slow peer causes backpressure and no queue.
"""

import asyncio
from contextlib import suppress
from uuid import uuid4

import structlog
from fastapi import HTTPException, WebSocket, WebSocketDisconnect
from fastapi.concurrency import run_in_threadpool
from websockets import ConnectionClosed
from websockets.asyncio.client import ClientConnection

from freshrl.contracts.errors import BackendUnavailableError
from freshrl.contracts.live_api import ACTOR_MESSAGE, EndReason, LiveEnd, LiveRequest, PlayReport, PlaySaved
from freshrl.contracts.manifest import RunManifest
from freshrl.labeling.api.auth import Authenticator
from freshrl.labeling.context import LabelingContext
from freshrl.labeling.errors import ForbiddenError, NotFoundError, QuotaExceededError, RequestError
from freshrl.labeling.labeler_rows import read_labeler
from freshrl.labeling.labeler_status import get_session_state
from freshrl.labeling.play_labels import PlayLabel, register_played_clip
from freshrl.labeling.tokens import AuthenticatedLabeler

SEND_TIMEOUT_SECONDS, STOP_TIMEOUT_SECONDS = 10, 30
STOP_REQUEST = LiveRequest(kind="stop").model_dump_json()

log = structlog.get_logger()


def validate_takeover_enabled(manifest: RunManifest) -> None:
    if "takeover" not in (feedback := manifest.settings.labeling.feedback):
        raise NotFoundError(f"live play needs 'takeover' in labeling.feedback, but this run has {feedback}")


class LiveRelay:
    _caller: AuthenticatedLabeler

    def __init__(self, websocket: WebSocket, token: str) -> None:
        self._websocket, self._token, state = websocket, token, websocket.app.state
        self._context: LabelingContext = state.context
        self._authenticator: Authenticator = state.authenticator
        self._relays_by_labeler: dict[int, LiveRelay] = state.live_relays
        self._stop_event, self._finished_event = asyncio.Event(), asyncio.Event()
        self._is_client_connected = True

    async def run(self) -> None:
        await self._websocket.accept()  # a browser cannot read the reason for a rejected handshake
        try:
            self._caller = await self._authenticator.authenticate_labeler(self._websocket, self._token)
            validate_takeover_enabled(self._context.manifest)
            end = await self._find_refusal() or await self._relay_exclusively()
        except HTTPException as error:
            end = LiveEnd(reason="unauthorized" if error.status_code == 401 else "unavailable", detail=error.detail)
        except RequestError as error:
            end = LiveEnd(reason="invalid", detail=str(error))
        except BackendUnavailableError as error:  # its message names servers, which labelers must not see
            log.warning("live play ended because a backend is unavailable", cause=str(error))
            end = LiveEnd(reason="unavailable")
        await self._send_to_client(end.model_dump_json())
        with suppress(RuntimeError, WebSocketDisconnect):
            await self._websocket.close()

    async def _find_refusal(self) -> LiveEnd | None:
        def read_reason() -> EndReason | None:
            with self._context.database.read() as connection:
                labeler = read_labeler(connection, self._caller.id)
            state = get_session_state(labeler)
            if state == "open" and labeler.signup_link_hash is not None and labeler.status == "qualifying":
                return "unqualified"  # no gold question can check a stranger's play
            return None if state == "open" else "banned" if labeler.status == "banned" else state

        return LiveEnd(reason=reason) if (reason := await run_in_threadpool(read_reason)) else None

    async def _relay_exclusively(self) -> LiveEnd:
        """A labeler's new connection replaces their previous one, which may be dead without this replica knowing."""
        previous_relay = self._relays_by_labeler.get(self._caller.id)
        self._relays_by_labeler[self._caller.id] = self
        try:
            if previous_relay:
                previous_relay._stop_event.set()
                await previous_relay._finished_event.wait()
            if not (actor := await self._context.interactive_actors.connect(self._caller.role)):
                return LiveEnd(reason="no_actor")
            async with actor:
                tasks = [asyncio.create_task(run(actor)) for run in (self._forward_requests, self._stop_actor)]
                try:
                    end = await self._forward_responses(actor)
                finally:
                    for task in tasks:
                        task.cancel()
            is_replaced = end.reason == "stopped" and self._relays_by_labeler.get(self._caller.id) is not self
            return LiveEnd(reason="replaced") if is_replaced else end
        finally:
            self._finished_event.set()
            if self._relays_by_labeler.get(self._caller.id) is self:
                del self._relays_by_labeler[self._caller.id]

    async def _forward_requests(self, actor: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            while (message := await self._websocket.receive())["type"] == "websocket.receive":
                await actor.send(message.get("text") or message.get("bytes") or "")
            self._stop_event.set()

    async def _stop_actor(self, actor: ClientConnection) -> None:
        """The actor then reports the rest of the play, which is stored even if the client has gone."""
        await self._stop_event.wait()
        with suppress(ConnectionClosed):
            await actor.send(STOP_REQUEST)
        await asyncio.sleep(STOP_TIMEOUT_SECONDS)
        await actor.close()

    async def _forward_responses(self, actor: ClientConnection) -> LiveEnd:
        end = LiveEnd(reason="unavailable")
        with suppress(ConnectionClosed):
            async for data in actor:
                if isinstance(data, bytes):
                    await self._send_to_client(data)
                elif isinstance(message := ACTOR_MESSAGE.validate_json(data), LiveEnd):
                    end = message
                elif refusal := await self._save_report(message):
                    return refusal
        return end

    async def _save_report(self, report: PlayReport) -> LiveEnd | None:
        """Acknowledges the report once it is committed, or returns why it is refused."""
        if await self._authenticator.revocation_cache.is_revoked(self._token):
            return LiveEnd(reason="unauthorized")
        try:
            saved = await run_in_threadpool(self._register_report, report)
        except ForbiddenError, QuotaExceededError:
            return await self._find_refusal() or LiveEnd(reason="unavailable")
        await self._send_to_client(saved.model_dump_json())
        return await self._find_refusal()

    def _register_report(self, report: PlayReport) -> PlaySaved:
        clip_id, actions, first_step, labels = uuid4().hex, list[int](), 0, []
        if clip := report.clip:
            clip_id, actions, first_step = clip.id, clip.actions, clip.first_demonstrated_step
            labels = [PlayLabel("takeover", 0)] * first_step
            labels.append(PlayLabel("demonstration", first_step, len(actions) - 1))
        database, manifest = self._context.database, self._context.manifest
        progress = register_played_clip(
            database, manifest, self._caller.id, clip_id, actions, labels, report.person_seconds
        )
        return PlaySaved(progress=progress, demonstrated_step_count=len(actions) - first_step)

    async def _send_to_client(self, data: bytes | str) -> None:
        if not self._is_client_connected:
            return
        try:
            async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
                await (self._websocket.send_text(data) if isinstance(data, str) else self._websocket.send_bytes(data))
        except TimeoutError, RuntimeError, WebSocketDisconnect:
            self._is_client_connected = False
            self._stop_event.set()

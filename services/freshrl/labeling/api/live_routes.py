"""The routes of live play, which people and simulated teachers share."""

from fastapi import APIRouter, WebSocket

from freshrl.contracts.live_api import LiveStatus
from freshrl.contracts.live_controls import build_control_layout
from freshrl.contracts.playback import get_shown_steps_per_second, get_steps_per_second
from freshrl.labeling.api.auth import Context, CurrentLabeler
from freshrl.labeling.api.live_relay import LiveRelay, validate_takeover_enabled

router = APIRouter()


@router.get("/api/live")
def get_live_status(_: CurrentLabeler, context: Context) -> LiveStatus:
    """What a client needs before it opens the WebSocket at `/label/TOKEN/live`."""
    validate_takeover_enabled(context.manifest)
    env = context.manifest.env
    return LiveStatus(
        controls=build_control_layout(env),
        default_speed=get_shown_steps_per_second(env) / get_steps_per_second(env),
        fnn_version=context.interactive_actors.fnn_version,
    )


@router.websocket("/label/{token}/live")
async def play_live(websocket: WebSocket, token: str) -> None:
    """The token is in the path, as it is for the page, because a browser cannot set a WebSocket's headers."""
    await LiveRelay(websocket, token).run()

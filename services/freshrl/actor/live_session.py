"""Serves one labeler's connection: answers each request with a frame, and reports clips and time."""

import time
from collections.abc import Callable
from uuid import uuid4

import cv2
import numpy as np
from pydantic import ValidationError
from websockets.sync.server import ServerConnection

from freshrl.actor.demonstration_recorder import Demonstration, DemonstrationRecorder
from freshrl.actor.live_rollout import LiveRollout
from freshrl.actor.segment_builder import capture_snapshot
from freshrl.contracts import object_keys
from freshrl.contracts.config_files import describe_validation_error
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.experience import to_action_indices
from freshrl.contracts.live_api import (
    EPISODE_PAUSE_SECONDS,
    MAX_SPEED,
    FrameHeader,
    LiveClip,
    LiveEnd,
    LiveRequest,
    PlayReport,
    encode_frame,
)
from freshrl.contracts.playback import downscale_frame, get_steps_per_second
from freshrl.contracts.serialization import Array
from freshrl.envs.adapter import EnvError
from freshrl.envs.preprocessing import Action
from freshrl.storage.object_store import ObjectStore

RECEIVE_TIMEOUT_SECONDS = 0.2
REPORT_SECONDS = 5
"""Time is reported at least this often."""
CLIP_TIMEOUT_SECONDS = 2
"""A clip is ended and reported once no request has arrived for this long."""
IDLE_TIMEOUT_SECONDS = 60
MAX_CHARGED_GAP_SECONDS = 30
"""A longer interval between two requests counts as a break, and not as the person's time."""
MAX_BURST_SECONDS = 1
"""A person's requests may be this far ahead of `MAX_SPEED`. Further ones are delayed."""
MAX_LIVE_FRAME_PIXELS, MAX_PNG_BYTES = 600 * 400, 16 << 10


class LiveSession:
    def __init__(
        self,
        connection: ServerConnection,
        rollout: LiveRollout,
        recorder: DemonstrationRecorder,
        store: ObjectStore,
        clock: Callable[[], float],
    ) -> None:
        self._connection, self._rollout, self._recorder = connection, rollout, recorder
        self._store, self._clock, self._env = store, clock, rollout.runner.spec.env
        self._is_teacher = bool(connection.request and connection.request.path == "/teacher")
        self._last_request_time = self._last_report_time = self._paced_time = clock()
        self._person_seconds, self._has_sent_frame = 0.0, False

    def step(self) -> LiveEnd | None:
        """Handle at most one request. Returns the reason if the session is over."""
        if not self._has_sent_frame:
            self._send_frame()
        try:
            request = LiveRequest.model_validate_json(self._connection.recv(RECEIVE_TIMEOUT_SECONDS))
            action = parse_action(request, self._env)
        except TimeoutError:
            return self._handle_silence()
        except ValidationError as error:
            return LiveEnd(reason="invalid", detail=describe_validation_error(error, include_value=False))
        except ValueError as error:
            return LiveEnd(reason="invalid", detail=str(error))
        self._charge_time(request)
        if request.kind == "stop":
            return LiveEnd(reason="stopped")
        self._apply_request(request, action)
        self._send_frame()
        if self._recorder.demonstrations or self._clock() >= self._last_report_time + REPORT_SECONDS:
            self._send_reports()
        return None

    def finish(self, end: LiveEnd) -> None:
        self._recorder.end_session()
        self._send_reports()
        self._connection.send(end.model_dump_json())

    def _handle_silence(self) -> LiveEnd | None:
        silent_seconds = self._clock() - self._last_request_time
        if silent_seconds >= CLIP_TIMEOUT_SECONDS:
            self._recorder.end_clip()
            self._send_reports()
        return LiveEnd(reason="idle") if silent_seconds >= IDLE_TIMEOUT_SECONDS else None

    def _charge_time(self, request: LiveRequest) -> None:
        """A person's time is measured. A teacher's is what a person would spend at `request.speed`."""
        now, game_seconds = self._clock(), request.step_count / get_steps_per_second(self._env)
        gap_seconds, self._last_request_time = now - self._last_request_time, now
        if self._is_teacher:
            costs = {"step": game_seconds / request.speed, "reset": EPISODE_PAUSE_SECONDS, "stop": 0}
            self._person_seconds += costs[request.kind]
        else:
            self._person_seconds += gap_seconds if gap_seconds < MAX_CHARGED_GAP_SECONDS else 0
            time.sleep(max(0, self._paced_time - now - MAX_BURST_SECONDS))
            self._paced_time = max(self._paced_time, now) + game_seconds / MAX_SPEED

    def _apply_request(self, request: LiveRequest, action: Action | None) -> None:
        rollout, recorder = self._rollout, self._recorder
        add_step = recorder.add_agent_step if action is None else recorder.add_labeler_step
        if request.kind == "step":
            try:
                for _ in range(request.step_count):
                    if not rollout.runner.is_done:
                        add_step(rollout.step(action))
                if rollout.runner.is_done:
                    recorder.end_episode()
                rollout.render()
                return
            except EnvError as error:
                rollout.runner.discard_env(error)
        recorder.end_episode()
        rollout.reset()
        rollout.render()

    def _send_frame(self) -> None:
        runner, rgb_frame = self._rollout.runner, self._rollout.rgb_frame
        header = FrameHeader(
            step=runner.step_count,
            score=runner.score,
            is_done=runner.is_done,
            agent_action=np.asarray(self._rollout.agent_action).tolist(),
            text=runner.text,
        )
        if self._is_teacher:
            payload = capture_snapshot(runner, is_privileged=True, picture=rgb_frame).to_bytes()
        else:
            payload = encode_image(rgb_frame)
        self._connection.send(encode_frame(header, payload))
        self._has_sent_frame = True

    def _send_reports(self) -> None:
        demonstrations = self._recorder.demonstrations
        while demonstrations or self._person_seconds:
            clip = self._store_clip(demonstrations[0]) if demonstrations else None
            del demonstrations[:1]
            self._connection.send(PlayReport(person_seconds=self._person_seconds, clip=clip).model_dump_json())
            self._person_seconds, self._last_report_time = 0, self._clock()

    def _store_clip(self, demonstration: Demonstration) -> LiveClip:
        clip_id, (clip, first_step) = uuid4().hex, demonstration
        self._store.put(object_keys.format_clip_key(clip_id), clip.to_bytes())
        actions = to_action_indices(clip.actions).tolist()
        return LiveClip(id=clip_id, actions=actions, first_demonstrated_step=first_step)


def parse_action(request: LiveRequest, env: EnvSpec) -> Action | None:
    """A continuous action is clipped to its bounds."""
    action, count = request.action, len(env.actions)
    if isinstance(action, list) and env.bounds and len(action) == count:
        return np.asarray(np.clip(action, *np.transpose(env.bounds)), np.float32)
    if action is None or (isinstance(action, int) and not env.bounds and action < count):
        return action
    expected = f"a list of {count} numbers" if env.bounds else f"an index in [0, {count})"
    raise ValueError(f"action={action!s:.100} is invalid; expected {expected}")


def encode_image(rgb_frame: Array) -> bytes:
    """PNG keeps flat graphics exact. An image that it compresses poorly is sent as JPEG."""
    image = cv2.cvtColor(downscale_frame(rgb_frame, MAX_LIVE_FRAME_PIXELS), cv2.COLOR_RGB2BGR)
    if len(png := cv2.imencode(".png", image)[1]) <= MAX_PNG_BYTES:
        return png.tobytes()
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()

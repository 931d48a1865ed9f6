"""Plays live as a simulated teacher, in rounds, through the WebSocket that the takeover page uses.

A round runs as fast as the actor answers. Delays and person-seconds are those of the page's default speed.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from random import Random

from websockets import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from freshrl.contracts.errors import FreshError
from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.labeler_api import LabelerProgress
from freshrl.contracts.live_api import (
    EPISODE_PAUSE_SECONDS,
    LABELING_MESSAGE,
    MAX_FRAME_BYTES,
    EndReason,
    LiveEnd,
    LiveRequest,
    LiveStatus,
    decode_frame,
)
from freshrl.teachers.api_client import LabelingApiClient
from freshrl.teachers.simulated_labeler import SimulatedLabeler
from freshrl.teachers.takeover_controller import TakeoverController

MIN_ROUND_SECONDS, MAX_ROUND_SECONDS = 10, 20
"""In person-seconds. Between these, a round ends with an episode. The next round continues an unfinished one."""
FNN_TIMEOUT_SECONDS = 20
"""After a round with labels, the next one waits at most this long for a policy with a newer FNN."""
MIN_PAUSE_FRACTION = 0.2
"""The pause between rounds is at least this fraction of the previous one's person-seconds, so that the agent trains."""
RESPONSE_TIMEOUT_SECONDS = 120


class TakeoverClient:
    def __init__(
        self, api: LabelingApiClient, labeler: SimulatedLabeler, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._api, self._teacher, self._clock, status = api, labeler.teacher, clock, _fetch_status(api)
        self._speed, shown_rate = status.default_speed, status.default_speed * labeler.env.steps_per_second
        self.max_request_seconds = max(EPISODE_PAUSE_SECONDS, 1 / shown_rate)
        self._step_seconds, self._progress = 1 / shown_rate, api.session.tally
        rng = Random(f"{api.session.key} {self._progress.person_seconds}")
        self._controller = TakeoverController(labeler, status.controls.idle_action, shown_rate, rng)
        self._expected_step = self._fnn_version = 0
        self._pause_end_time = self._fnn_deadline = -math.inf
        self.played_seconds = 0.0
        """The person-seconds of this client's rounds."""

    def is_ready(self) -> bool:
        """False while the FNN and the policy may still be learning from the previous round."""
        now = self._clock()
        return now >= self._pause_end_time and (
            now >= self._fnn_deadline or _fetch_status(self._api).fnn_version > self._fnn_version
        )

    def play_round(self, max_seconds: float, max_labels: float) -> tuple[LabelerProgress, EndReason]:
        """The limits apply to the labeler's totals. The last clip may exceed `max_labels` by up to two labels."""
        self._api.refresh_session()
        start = self._progress = self._api.session.tally
        url = f"{self._api.base_url.replace('http', 'ws', 1)}/label/{self._api.token}/live"
        try:
            with connect(url, compression=None, max_size=MAX_FRAME_BYTES) as connection:
                end = self._exchange_messages(connection, max_seconds - start.person_seconds, max_labels)
        except OSError, WebSocketException:
            end = LiveEnd(reason="unavailable")
        if end.reason in ("invalid", "unauthorized"):
            raise FreshError(f"the labeling service ended live play: {end.detail or end.reason}")
        round_seconds = self._progress.person_seconds - start.person_seconds
        self.played_seconds += round_seconds
        self._pause_end_time = self._clock() + max(1, MIN_PAUSE_FRACTION * round_seconds)
        if self._progress.labels > start.labels:
            self._fnn_version = _fetch_status(self._api).fnn_version
            self._fnn_deadline = self._clock() + FNN_TIMEOUT_SECONDS
        return self._progress, end.reason

    def _exchange_messages(self, connection: ClientConnection, remaining_seconds: float, max_labels: float) -> LiveEnd:
        round_seconds = 0.0
        while True:
            if isinstance(data := connection.recv(RESPONSE_TIMEOUT_SECONDS), str):
                if isinstance(message := LABELING_MESSAGE.validate_json(data), LiveEnd):
                    return message
                self._progress = message.progress
                continue
            header, snapshot = decode_frame(data)
            if header.step != self._expected_step or header.is_done:
                self._controller.release_control()
            self._expected_step = header.step
            if (
                round_seconds >= (MIN_ROUND_SECONDS if header.is_done else MAX_ROUND_SECONDS)
                or round_seconds + self.max_request_seconds > remaining_seconds
                or self._progress.labels >= max_labels
                or self._api.stop_event.is_set()
            ):
                request = LiveRequest(kind="stop")
            elif header.is_done:
                request, round_seconds = LiveRequest(kind="reset"), round_seconds + EPISODE_PAUSE_SECONDS
            else:
                opinion = self._teacher.judge(StepSnapshot.from_bytes(snapshot))
                action = self._controller.select_action(opinion, header.agent_action, self._progress.labels)
                request = LiveRequest.model_validate({"action": action, "speed": self._speed})
                round_seconds, self._expected_step = round_seconds + self._step_seconds, header.step + 1
            with suppress(ConnectionClosed):  # the messages that state the reason may still be unread
                connection.send(request.model_dump_json())


def _fetch_status(api: LabelingApiClient) -> LiveStatus:
    return LiveStatus.model_validate_json(api.send_with_retries("GET", "live"))

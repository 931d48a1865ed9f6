"""Records the start of a validation episode with the FNN's predictions, for the owner's page."""

import math
import time

import numpy as np

from freshrl.contracts.array_dict import ArrayDict, stack_arrays
from freshrl.contracts.artifacts import PolicyHeader, PreviewHeader
from freshrl.contracts.experience import to_action_indices
from freshrl.contracts.playback import downscale_frame, get_steps_per_second
from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import ShapingSettings
from freshrl.contracts.sprite_sheet import encode_sprite_sheet
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.preprocessing import Action
from freshrl.feedback.network import FeedbackNetwork
from freshrl.feedback.prediction import explain_predictions
from freshrl.networks.inputs import NetworkInputs
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.object_store import ObjectStore

MAX_SECONDS, MAX_FRAMES_PER_SECOND = 20, 15
MAX_RENDER_SECONDS = 2
"""A preview ends early once its rendering has taken this long, because that delays the validation."""
SHEET_COLUMNS, MAX_FRAME_PIXELS = 16, 224 * 224


class PreviewRecorder:
    def __init__(self, settings: ShapingSettings) -> None:
        self._settings = settings
        self._rgb_frames: list[Array] = []
        self._steps: list[tuple[ArrayDict, Action]] = []
        self._render_seconds, self._is_complete = 0.0, False

    def record_step(self, runner: EpisodeRunner, action: Action | None) -> None:
        """A `StepCallback`."""
        rate = get_steps_per_second(runner.spec.env)
        interval = math.ceil(rate / MAX_FRAMES_PER_SECOND)
        self._frames_per_second = rate / interval
        is_frame_due = action is None or runner.step_count == len(self._steps) * interval
        if self._is_complete or not is_frame_due or runner.step_count >= MAX_SECONDS * rate:
            return
        start_time = time.perf_counter()
        self._rgb_frames.append(downscale_frame(runner.render(), MAX_FRAME_PIXELS))
        if self._steps:  # the first call also initializes the renderer
            self._render_seconds += time.perf_counter() - start_time
        if action is not None:
            self._steps.append((runner.state, action))
        self._is_complete = action is None or self._render_seconds > MAX_RENDER_SECONDS

    def save(self, store: ObjectStore, lease_epoch: int, policy: PolicyHeader, fnn: FeedbackNetwork | None) -> None:
        if not self._steps:
            return
        states, actions = zip(*self._steps, strict=True)
        header = PreviewHeader(
            version=policy.version,
            steps=policy.steps,
            columns=SHEET_COLUMNS,
            frames_per_second=self._frames_per_second,
            has_last_frame=len(self._rgb_frames) > len(actions),
            actions=to_action_indices(np.array(actions)).tolist(),
            beliefs=explain_predictions(fnn, NetworkInputs(stack_arrays(states)), self._settings) if fnn else [],
        )
        png = np.frombuffer(encode_sprite_sheet(np.stack(self._rgb_frames), SHEET_COLUMNS), np.uint8)
        ArtifactSeries(store, "showcase", PreviewHeader).put(lease_epoch, policy.version, header, {"png": png})

"""Records an episode as H.264, which every browser and video player supports."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2

from freshrl.contracts.errors import FreshError
from freshrl.contracts.playback import get_frame_interval, get_steps_per_second
from freshrl.contracts.serialization import Array
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.preprocessing import Action
from freshrl.evaluation.episodes import StepCallback

MAX_SECONDS = 5 * 60
MIN_WIDTH = 320
SUFFIXES = (".mp4", ".mkv", ".mov")


@contextmanager
def record_video(path: Path) -> Iterator[StepCallback]:
    """Yields a callback that records up to `MAX_SECONDS` of an episode in real time, with its last frame."""
    if path.suffix.lower() not in SUFFIXES:
        raise FreshError(f"the video path must end in one of {', '.join(SUFFIXES)}, got {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:

        def append_frame(runner: EpisodeRunner, action: Action | None) -> None:
            rate, interval = get_steps_per_second(runner.spec.env), get_frame_interval(runner.spec.env)
            if runner.step_count >= MAX_SECONDS * rate or (action is not None and runner.step_count % interval):
                return
            rgb_frame = runner.render()
            if not container.streams.video:
                frame_rate = Fraction(rate / interval).limit_denominator(1001)
                stream = container.add_stream("libx264", frame_rate, options={"preset": "ultrafast", "crf": "24"})
                # H.264 needs even sides and subsamples color, so small frames are upscaled.
                scale = 2 if rgb_frame.shape[1] < MIN_WIDTH else 1
                stream.codec_context.height, stream.codec_context.width = (
                    side * scale // 2 * 2 for side in rgb_frame.shape[:2]
                )
            stream = container.streams.video[0]
            size = stream.codec_context.width, stream.codec_context.height
            resized_frame: Array = cv2.resize(rgb_frame, size, interpolation=cv2.INTER_NEAREST)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(resized_frame, format="rgb24")))

        yield append_frame
        for stream in container.streams.video:
            container.mux(stream.encode())

"""Videos and previews play in real time, and end with the episode's last frame."""

from contextlib import closing
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from freshrl.contracts.artifacts import PolicyHeader, PreviewHeader
from freshrl.evaluation.episodes import EpisodeEvaluator
from freshrl.evaluation.preview import PreviewRecorder
from freshrl.evaluation.video import record_video
from freshrl.storage.artifacts import ArtifactSeries
from in_process_run import make_manifest


def run_episode(manifest, on_step):
    policy = SimpleNamespace(select_actions=lambda states, episode_indices: np.zeros(1, int))
    with closing(EpisodeEvaluator(manifest)) as evaluator:
        evaluator.run_episodes(policy, [0], on_step=on_step)


@pytest.mark.parametrize(("env_name", "expected_rate", "expected_count"), [("Short", 4, 6), ("FastShort", 30, 9)])
def test_a_video_follows_the_env_rate(tmp_path, env_name, expected_rate, expected_count):
    with record_video(tmp_path / "episode.mp4") as on_step:
        run_episode(make_manifest(f"clip_envs:{env_name}-v0"), on_step)
    with av.open(tmp_path / "episode.mp4") as container:
        assert container.streams.video[0].average_rate == expected_rate
        assert len(list(container.decode())) == expected_count


def test_a_preview_skips_steps_of_a_fast_env(make_run):
    run = make_run("clip_envs:FastShort-v0")
    recorder = PreviewRecorder(run.manifest.settings.shaping)
    run_episode(run.manifest, recorder.record_step)
    recorder.save(run.store, 1, PolicyHeader(epoch=1, version=1, steps=0, updates=0), None)
    preview = ArtifactSeries(run.store, "showcase", PreviewHeader).read_latest()
    assert (preview.header.frames_per_second, preview.header.has_last_frame) == (15, True)
    assert cv2.imdecode(preview.arrays["png"], cv2.IMREAD_COLOR_RGB)[0, :40:8, 0].tolist() == [0, 8, 16, 24, 30]

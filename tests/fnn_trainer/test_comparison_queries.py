"""Comparison clips from real recordings."""

import numpy as np
import pytest

from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.contracts.array_dict import VECTOR
from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.messages import LabelRequest, QueueRefillRequest, RecordingRequest, RolloutOffer
from freshrl.contracts.serialization import split_blobs
from freshrl.feedback.network import build_fnn
from freshrl.fnn_trainer.clip_extraction import RecordedSegment, extract_pair_clip
from freshrl.fnn_trainer.pair_sampling import PairSampler
from freshrl.fnn_trainer.query_sources import ComparisonQueries
from in_process_run import make_manifest


def record_chunk(manifest, rng):
    return RolloutWorker(manifest, rng).collect_chunk(RecordingRequest(include_privileged_state=True))[1]


def test_a_pair_clip_has_both_segments_and_hides_the_steps_between_them(rng):
    manifest = make_manifest()
    first, second, *_ = record_chunk(manifest, rng)
    task, clip, privileged_state = extract_pair_clip(
        RecordedSegment(first, 10, 14), RecordedSegment(second, 2, 6), manifest.state_spec
    )
    assert [(question.step, question.kind) for question in task.questions] == [(0, "comparison")]
    assert (clip.header.segments, clip.header.padding_steps) == ([(0, 4), (12, 16)], 6)
    assert clip.observations[VECTOR][:, 3].tolist() == [10, 11, 12, 13, *[0] * 7, 1, 2, 3, 4, 5]
    assert clip.rendered_steps == privileged_state.header.steps == [0, 1, 2, 3, 12, 13, 14, 15]
    snapshots = map(StepSnapshot.from_bytes, split_blobs(privileged_state.snapshots, privileged_state.snapshot_ends))
    assert [snapshot.observation[3] for snapshot in snapshots] == [10, 11, 12, 13, 2, 3, 4, 5]


def test_only_a_termination_shortens_a_segment(rng):
    manifest = make_manifest(actor__envs=8)
    sampler, fnn = PairSampler(manifest, rng), build_fnn(manifest.state_spec, manifest.settings.fnn)
    for recording in record_chunk(manifest, rng):
        sampler.add_recording(recording)
    segments = np.array(
        [
            (stop - start, recording.frames[VECTOR][0, 4] % 2 and stop == len(recording.actions))
            for pair in sampler.select_pairs(fnn, 32, needs_privileged_state=True)
            for recording, start, stop in pair
        ]
    )
    lengths, is_terminated = segments[:, 0], segments[:, 1] > 0
    assert set(lengths[~is_terminated]) == {22}
    assert lengths[is_terminated].min() < 22
    assert sampler.select_pairs(fnn, 32, needs_privileged_state=True) == []


@pytest.mark.parametrize(
    ("feedback", "expected_kinds"),
    [(["comparison"], {"comparison"}), (["binary", "comparison"], {"action", "comparison"}), (["takeover"], set())],
)
def test_questions_have_the_listed_types(make_run, feedback, expected_kinds):
    run = make_run(labeling__feedback=feedback, labeling__state_share=0)
    kinds = set()
    for service in [run.trainer, run.actor] * 4:
        run.bus_client.broadcast(
            QueueRefillRequest(question_count=16, last_clip_number=0, needs_privileged_state=False), repeat_seconds=0
        )
        service.step()
    run.bus_client.drain(
        LabelRequest, lambda request: kinds.update(item.kind for clip in request.clips for item in clip.questions)
    )
    assert kinds == expected_kinds


@pytest.mark.parametrize(("is_teacher", "expected_counts"), [(True, [16, 0, 16]), (False, [20, 20, 20])])
def test_only_a_teacher_waits_for_the_agent_to_train(rng, is_teacher, expected_counts):
    manifest, counts = make_manifest(actor__envs=8), []
    request = QueueRefillRequest(question_count=20, last_clip_number=0, needs_privileged_state=is_teacher)
    fnn = build_fnn(manifest.state_spec, manifest.settings.fnn)
    source = ComparisonQueries(manifest, PairSampler(manifest, rng), lambda: offer)
    for trained_steps in 1, 4000, 4001:
        offer = RolloutOffer(offer_id="0" * 32, trained_steps=trained_steps)
        assert not list(source.select_clips(fnn, request))
        if source.get_recording_request(request):
            for recording in record_chunk(manifest, rng):
                source.add_recording(recording)
        counts.append(len(list(source.select_clips(fnn, request))))
    assert counts == expected_counts

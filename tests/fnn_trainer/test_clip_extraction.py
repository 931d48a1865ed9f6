"""Clips from real recordings. Each pixel of an RGB frame is the index of its step."""

from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.messages import Question, RecordingRequest
from freshrl.contracts.serialization import split_blobs
from freshrl.fnn_trainer.clip_extraction import extract_clips, find_queryable_steps
from in_process_run import make_manifest


def extract_all_clips(env_name, rng, is_privileged=False, **settings):
    """One clip for each queryable step of a chunk's first recording."""
    manifest = make_manifest(f"clip_envs:{env_name}-v0", actor__envs=1, **settings)
    request, spec = RecordingRequest(include_privileged_state=is_privileged), manifest.state_spec
    recording = RolloutWorker(manifest, rng).collect_chunk(request)[1][0]
    return {
        step: next(extract_clips(recording, [Question(step=step, kind="action")], spec))
        for step in find_queryable_steps(recording, spec).tolist()
    }


def test_a_fast_env_has_clips_of_seconds_with_a_true_frame_for_each_question(rng):
    clips_by_step = extract_all_clips("Fast", rng)
    assert len(clips_by_step) == 30  # every fourth of 240 steps, except in the last second
    for step, (task, clip, _) in clips_by_step.items():
        [question] = task.questions
        assert (clip.rgb_frames[clip.rendered_steps.index(question.step)] == step).all()
        assert (clip.expand_rgb_frames()[question.step] == step).all()
        assert clip.header.texts[question.step] == f"<b>reach</b> {step}"
        assert question.step == min(64, step // 4 * 4)
        assert len(clip.actions) - question.step > 116


def test_a_clip_ends_with_the_last_frame_of_its_episode(rng):
    task, clip, _ = extract_all_clips("Short", rng)[4]
    assert clip.rgb_frames[:, 0, 0, 0].tolist() == [2, 3, 4, 5]
    assert len(task.actions) == len(clip.expand_rgb_frames()) == 3


def test_a_teacher_gets_the_text_and_the_full_frame_while_the_clip_is_downscaled(rng):
    _, clip, privileged_state = extract_all_clips("Large", rng, is_privileged=True, actor__render_seconds=0)[3]
    _, snapshot, _ = map(
        StepSnapshot.from_bytes, split_blobs(privileged_state.snapshots, privileged_state.snapshot_ends)
    )
    assert (snapshot.picture.shape, snapshot.text) == ((400, 900, 3), "<b>reach</b> 3")
    assert clip.rgb_frames.shape[1:] == (200, 450, 3)


def test_a_single_recorded_env_refills_the_queue_without_more_questions_than_candidates(make_run):
    run = make_run("clip_envs:Fast-v0", actor__render_seconds=1e-9, labeling__queue_questions=100)
    run.fill_queue()
    assert run.task_queue.get_queue_depth(for_teacher=False).question_count == 10  # every 12th of 120 steps
    run.step_services(
        run.labeling,
        run.trainer,
        run.actor,
        until=lambda: run.task_queue.get_queue_depth(for_teacher=False).question_count > 10,
    )

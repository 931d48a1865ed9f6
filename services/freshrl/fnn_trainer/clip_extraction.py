"""Extracts the clips that show the queried steps of a recording, or two segments to compare."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from freshrl.contracts.clip_builder import build_clip, build_clip_details, count_earlier_observations
from freshrl.contracts.experience import (
    Clip,
    PrivilegedState,
    PrivilegedStateHeader,
    Recording,
    StepSnapshot,
    to_action_indices,
)
from freshrl.contracts.messages import ClipTask, Question
from freshrl.contracts.playback import count_steps
from freshrl.contracts.serialization import Array, join_blobs, split_blobs
from freshrl.contracts.state_spec import StateSpec

LEAD_SECONDS, TAIL_SECONDS = 8 / 15, 2
"""Shown before a clip's first question and after its last, as far as the recording reaches."""
MIN_LEAD_SECONDS, MIN_TAIL_SECONDS = 4 / 15, 1
"""A step with less is not queried. In the middle of an episode, each is at most a third of the recording."""
TEACHER_MARGIN_STEPS = 4
"""Replaces both minimums and the tail in a recording for a teacher, which judges a single snapshot."""
MAX_INLINE_DETAILS_BYTES = 4096
"""Keeps a `LabelRequest` far below the broker's limit on a message."""


class ExtractedClip(NamedTuple):
    task: ClipTask
    clip: Clip
    privileged_state: PrivilegedState | None


class RecordedSegment(NamedTuple):
    recording: Recording
    start: int
    stop: int


def find_queryable_steps(recording: Recording, spec: StateSpec) -> Array:
    """The rendered steps whose state lies wholly in `recording`, and that have steps to show before and after."""
    header, step_count = recording.header, len(recording.actions)
    max_margin = math.inf if header.starts_episode else step_count // 3
    min_lead, min_tail = (
        TEACHER_MARGIN_STEPS if header.has_privileged_state else int(min(count_steps(spec.env, seconds), max_margin))
        for seconds in (MIN_LEAD_SECONDS, MIN_TAIL_SECONDS)
    )
    start = 0 if header.starts_episode else spec.settings.context_steps + min_lead
    return _select_rendered_steps(recording, start, step_count if header.ends_episode else step_count - min_tail)


def _select_rendered_steps(recording: Recording, start: int, stop: int) -> Array:
    steps = np.array(recording.header.get_rendered_steps(len(recording.actions)), np.int64)
    return steps[(start <= steps) & (steps < stop)]


def extract_clips(recording: Recording, questions: Sequence[Question], spec: StateSpec) -> Iterator[ExtractedClip]:
    """Nearby questions share a clip, so that the playback before one does not repeat the previous one."""
    ordered, start = sorted(questions, key=lambda question: question.step), 0
    max_gap = count_steps(spec.env, LEAD_SECONDS + MIN_LEAD_SECONDS)
    for end in range(1, len(ordered) + 1):
        if end == len(ordered) or ordered[end].step - ordered[end - 1].step > max_gap:
            yield _extract_clip(recording, ordered[start:end], spec)
            start = end


def _extract_clip(recording: Recording, questions: list[Question], spec: StateSpec) -> ExtractedClip:
    header = recording.header
    # A labeler may label any step that is shown, so each needs its complete state.
    first_step = 0 if header.starts_episode else spec.settings.context_steps
    tail_steps = TEACHER_MARGIN_STEPS if header.has_privileged_state else count_steps(spec.env, TAIL_SECONDS)
    rendered_steps = _select_rendered_steps(
        recording,
        max(first_step, questions[0].step - count_steps(spec.env, LEAD_SECONDS)),
        questions[-1].step + tail_steps + 1,
    )
    start, stop = int(rendered_steps[0]), min(int(rendered_steps[-1]) + 1, len(recording.actions))
    blobs = split_blobs(recording.snapshots, recording.snapshot_ends)
    snapshots = list(map(StepSnapshot.from_bytes, blobs[start : rendered_steps[-1] + 1]))
    clip = _build_clip_at(
        RecordedSegment(recording, start, stop), blobs, snapshots, recording.actions[start:stop], spec
    )
    judged_steps = {question.step + offset for question in questions for offset in (-1, 0, 1)}  # for timing errors
    blobs_by_step = {step - start: blobs[step] for step in range(start, stop) if step in judged_steps}
    questions = [Question(step=question.step - start, kind=question.kind) for question in questions]
    return _create_task(clip, questions, blobs_by_step if header.has_privileged_state else {})


def extract_pair_clip(first: RecordedSegment, second: RecordedSegment, spec: StateSpec) -> ExtractedClip:
    """One clip with the steps of `first`, those that the first state of `second` depends on, and those of `second`."""
    first_blobs, second_blobs = (
        split_blobs(recording.snapshots, recording.snapshot_ends) for recording, _, _ in (first, second)
    )
    context_steps = spec.settings.context_steps
    second_steps = np.arange(second.start - context_steps, second.stop).clip(0)
    blobs = first_blobs[first.start : first.stop] + [second_blobs[step] for step in second_steps]
    actions = np.concatenate(
        [first.recording.actions[first.start : first.stop], second.recording.actions[second_steps]]
    )
    first_stop = first.stop - first.start
    hidden_steps, snapshots = range(first_stop, first_stop + context_steps), list(map(StepSnapshot.from_bytes, blobs))
    for step in hidden_steps:
        snapshots[step] = replace(snapshots[step], picture=np.empty(0, np.uint8))
    clip = _build_clip_at(first, first_blobs, snapshots, actions, spec)
    segments, padding_steps = [(0, first_stop), (hidden_steps.stop, len(actions))], max(0, context_steps - second.start)
    clip = replace(clip, header=clip.header.model_copy(update={"segments": segments, "padding_steps": padding_steps}))
    is_privileged = first.recording.header.has_privileged_state and second.recording.header.has_privileged_state
    blobs_by_step = {step: blob for step, blob in enumerate(blobs) if is_privileged and step not in hidden_steps}
    return _create_task(clip, [Question(step=0, kind="comparison")], blobs_by_step)


def _build_clip_at(
    segment: RecordedSegment, blobs: list[bytes], snapshots: list[StepSnapshot], actions: Array, spec: StateSpec
) -> Clip:
    """A clip that begins with `segment`. `blobs` are the serialized snapshots of its recording."""
    earlier_blobs = blobs[: segment.start][-count_earlier_observations(spec) :]
    earlier_snapshots = list(map(StepSnapshot.from_bytes, earlier_blobs))
    return build_clip(spec, snapshots, actions, earlier_snapshots, segment.recording.actions[: segment.start])


def _create_task(clip: Clip, questions: list[Question], privileged_blobs: dict[int, bytes]) -> ExtractedClip:
    privileged_state = None
    if privileged_blobs:
        header = PrivilegedStateHeader(steps=list(privileged_blobs))
        privileged_state = PrivilegedState(header, *join_blobs(list(privileged_blobs.values())))
    actions = to_action_indices(clip.actions).tolist()
    task = ClipTask(id=uuid4().hex, actions=actions, questions=questions, has_sidecar=privileged_state is not None)
    if not privileged_state:
        details = build_clip_details(clip.header.env, clip.header, clip.actions, clip.rgb_frames.shape)
        if len(details.model_dump_json()) <= MAX_INLINE_DETAILS_BYTES:
            task.details = details
    return ExtractedClip(task, clip, privileged_state)

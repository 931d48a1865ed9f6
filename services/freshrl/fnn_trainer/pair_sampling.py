"""Selects pairs of segments of recent play for comparison (Hu et al. 2024, query-policy alignment)."""

from collections import deque

import numpy as np
import torch

from freshrl.contracts.experience import Recording, to_action_indices
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.playback import count_steps
from freshrl.contracts.serialization import Array
from freshrl.envs.preprocessing import build_states
from freshrl.feedback.comparisons import SAMPLED_STEPS, ComparisonReward, compute_preference_logits
from freshrl.feedback.network import FeedbackNetwork
from freshrl.fnn_trainer.clip_extraction import RecordedSegment
from freshrl.networks.device import to_tensor
from freshrl.networks.inputs import NetworkInputs

SEGMENT_SECONDS = 1.5
MIN_SEGMENT_FRACTION = 0.25
"""Of the full length, for a segment that ends at a termination and does not start with its episode."""
MAX_RECORDINGS, MAX_RECORDED_STEPS = 64, 8000
CANDIDATES_PER_PAIR = 3
MIN_DISAGREEMENT = 0.02
"""Keeps some questions on pairs that the ensemble agrees on, which is how its confident errors are found."""
PAIRS_PER_SEGMENT = 4
"""Limits how often a labeler sees the same steps, if slow rendering yields few recordings."""


class PairSampler:
    """The segments of a pair have the same length, except that a termination cuts one short."""

    def __init__(self, manifest: RunManifest, rng: np.random.Generator) -> None:
        self._spec, self._rng = manifest.state_spec, rng
        self._max_length = count_steps(manifest.env, SEGMENT_SECONDS)
        self._recordings: deque[Recording] = deque(maxlen=MAX_RECORDINGS)
        self._new_recordings: list[Recording] = []
        """Those that arrived since the last selection."""

    def add_recording(self, recording: Recording) -> None:
        if len(_get_start_steps(recording)):
            self._recordings.append(recording)
            while sum(len(other.actions) for other in self._recordings) > MAX_RECORDED_STEPS + len(recording.actions):
                self._recordings.popleft()
            self._new_recordings = [*self._new_recordings, recording][-len(self._recordings) :]

    def select_pairs(
        self, fnn: FeedbackNetwork, count: int, *, needs_privileged_state: bool
    ) -> list[tuple[RecordedSegment, RecordedSegment]]:
        """Up to `count` pairs, each with a segment of a new recording, by the disagreement of the reward heads."""
        recordings, new_recordings = (
            [recording for recording in group if recording.header.has_privileged_state or not needs_privileged_state]
            for group in (self._recordings, self._new_recordings)
        )
        length, self._new_recordings = self._find_length(recordings), []
        segments, new_segments = (self._list_segments(group, length) for group in (recordings, new_recordings))
        if not new_segments:
            return []
        new_step_count = sum(len(recording.actions) for recording in new_recordings)
        count = min(count, PAIRS_PER_SEGMENT * max(1, new_step_count // length))
        indices = self._rng.integers([len(new_segments), len(segments)], size=(CANDIDATES_PER_PAIR * count, 2))
        pairs = [(new_segments[i], segments[j]) for i, j in np.unique(indices, axis=0).tolist()]
        if not (pairs := [pair for pair in pairs if not _do_overlap(*pair)]):
            return []
        weights = MIN_DISAGREEMENT + np.array([self._compute_disagreement(fnn, pair) for pair in pairs])
        selected = self._rng.choice(len(pairs), min(count, len(pairs)), replace=False, p=weights / weights.sum())
        # The order is random, so that a labeler cannot learn that the newer segment is on one side.
        return [pairs[index][::-1] if self._rng.random() < 0.5 else pairs[index] for index in selected]

    def _find_length(self, recordings: list[Recording]) -> int:
        """`SEGMENT_SECONDS`, unless a time limit or the chunk size makes most recordings shorter."""
        lengths = sorted(
            len(recording.actions) - int(_get_start_steps(recording)[0])
            for recording in recordings
            if not recording.header.is_terminated
        )
        return min(self._max_length, lengths[len(lengths) * 3 // 4]) if lengths else self._max_length

    def _list_segments(self, recordings: list[Recording], length: int) -> list[RecordedSegment]:
        segments = []
        for recording in recordings:
            header, step_count = recording.header, len(recording.actions)
            min_length = MIN_SEGMENT_FRACTION * length if header.is_terminated else length
            is_whole_episode = header.is_terminated and header.starts_episode
            segments += [
                RecordedSegment(recording, start, min(start + length, step_count))
                for index, start in enumerate(_get_start_steps(recording).tolist())
                if step_count - start >= min_length or (is_whole_episode and index == 0)
            ]
        return segments

    @torch.inference_mode()
    def _compute_disagreement(self, fnn: FeedbackNetwork, pair: tuple[RecordedSegment, RecordedSegment]) -> float:
        """The standard deviation, over the heads, of the probability that the first segment is preferred."""
        if not (model := fnn.find_part(ComparisonReward)):
            return 0
        mean_rewards = []
        for recording, start, stop in pair:
            steps = np.linspace(start, stop - 1, SAMPLED_STEPS).astype(np.int64)
            states = build_states(steps, recording.frames, to_action_indices(recording.actions).tolist(), self._spec)
            mean_rewards.append(model(NetworkInputs(states), to_tensor(recording.actions[steps])).mean(0))
        lengths = to_tensor(np.array([[stop - start for _, start, stop in pair]], np.float32))
        return float(compute_preference_logits(torch.stack(mean_rewards)[None], lengths).sigmoid().std(correction=0))


def _get_start_steps(recording: Recording) -> Array:
    """A segment starts at a rendered step, whose state lies wholly in `recording`."""
    steps = np.array(recording.header.get_rendered_steps(len(recording.actions)), np.int64)
    return steps[steps < len(recording.actions)]


def _do_overlap(first: RecordedSegment, second: RecordedSegment) -> bool:
    return first.recording is second.recording and first.start < second.stop and second.start < first.stop

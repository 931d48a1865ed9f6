"""The default strategy, `doubt`: query the recent steps that the FNN is most uncertain about."""

from collections import Counter, defaultdict, deque
from typing import NamedTuple

import numpy as np

from freshrl.contracts.array_dict import ArrayDict, index_arrays
from freshrl.contracts.experience import Recording, to_action_indices
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.messages import Question, QuestionKind, QueueRefillRequest, RecordingRequest
from freshrl.contracts.serialization import Array
from freshrl.envs.preprocessing import build_states
from freshrl.feedback.buffer import FeedbackBuffer
from freshrl.feedback.label_noise import compute_duplicate_key, hash_observation
from freshrl.feedback.network import FeedbackNetwork
from freshrl.fnn_trainer.clip_extraction import find_queryable_steps
from freshrl.fnn_trainer.query_strategies.acquisition import (
    EffectStatistics,
    compute_acquisition_scores,
    find_idle_steps,
    sample_diverse_indices,
)
from freshrl.fnn_trainer.query_strategies.base import MIN_CHUNK_FRACTION, QuerySelection, QueryStrategy

MAX_CANDIDATE_STEPS = 3000
MAX_SELECTIONS_PER_RECORDING = 3
"""Each selection requests new recordings, but fast labelers need not wait for them every time."""
REPEAT_FACTOR, MAX_REPEATS = 0.1, 6
"""A question's score is multiplied by this factor for each earlier query of a duplicate."""
REPEAT_FACTOR_PER_ERROR_RATE = 6
RECHECK_SCORE = 3
QUESTION_KINDS: tuple[QuestionKind, ...] = ("action", "state")


class CandidateSegment(NamedTuple):
    """The fields after `steps` have one row for each queryable step."""

    recording: Recording
    steps: Array
    states: ArrayDict
    actions: Array
    observation_hashes: list[int]
    is_idle: Array
    effect_rarity: Array


class UncertaintySampling(QueryStrategy):
    def __init__(self, manifest: RunManifest, buffer: FeedbackBuffer, rng: np.random.Generator) -> None:
        super().__init__(manifest, buffer, rng)
        self._segments: deque[CandidateSegment] = deque()
        self._effects = EffectStatistics(manifest.state_spec.action_count)
        self._query_counts: Counter[int] = Counter(buffer["duplicate_key"].tolist())
        self._needs_recordings, self._remaining_selections = True, 0
        self._new_chunk_fraction: float | None = None
        """Chunks received since the current refill request asked for recordings. None if it has not."""
        self._unqueried_count = 0
        """Candidates received minus questions asked. Slow rendering yields fewer candidates than a refill requests."""

    def add_recording(self, recording: Recording) -> None:
        spec = self.manifest.state_spec
        if self._new_chunk_fraction is not None:
            self._new_chunk_fraction += recording.header.chunk_fraction
        if len(steps := find_queryable_steps(recording, spec)):
            actions = to_action_indices(recording.actions)
            states = build_states(steps, recording.frames, actions.tolist(), spec)
            hashes = [hash_observation(index_arrays(states, row)) for row in range(len(steps))]
            is_idle = find_idle_steps(recording.frames, steps)
            rarity = self._effects.record_steps(recording.frames, steps, actions[steps])
            self._segments.append(CandidateSegment(recording, steps, states, actions[steps], hashes, is_idle, rarity))
            self._needs_recordings, self._remaining_selections = False, MAX_SELECTIONS_PER_RECORDING
            self._unqueried_count = min(self._unqueried_count + len(steps), MAX_CANDIDATE_STEPS)
        while sum(len(segment.steps) for segment in self._segments) > MAX_CANDIDATE_STEPS:
            self._segments.popleft()

    def select_queries(self, fnn: FeedbackNetwork, request: QueueRefillRequest) -> list[QuerySelection]:
        if request.can_wait:
            # Older recordings predate the last FNN update, so they show errors that it has already corrected.
            if self._new_chunk_fraction is None:
                self._needs_recordings, self._new_chunk_fraction = True, 0
            if self._new_chunk_fraction < MIN_CHUNK_FRACTION:
                return []
        self._needs_recordings, self._new_chunk_fraction = not request.can_wait, None
        self._remaining_selections -= 1
        segments = [
            segment
            for segment in self._segments
            if segment.recording.header.has_privileged_state or not request.needs_privileged_state
        ]
        question_count = min(request.question_count, self._unqueried_count)
        if self._remaining_selections < 0 or not segments or not question_count:
            return []
        self._unqueried_count -= question_count
        return self._select_from_segments(fnn, segments, question_count)

    def get_recording_request(self, request: QueueRefillRequest) -> RecordingRequest | None:
        return (
            RecordingRequest(include_privileged_state=request.needs_privileged_state)
            if self._needs_recordings
            else None
        )

    def _select_from_segments(
        self, fnn: FeedbackNetwork, segments: list[CandidateSegment], question_count: int
    ) -> list[QuerySelection]:
        candidates = [(index, int(step)) for index, segment in enumerate(segments) for step in segment.steps]
        results = (
            compute_acquisition_scores(fnn, segment.states, segment.actions, segment.is_idle, segment.effect_rarity)
            for segment in segments
        )
        scores, features = map(np.concatenate, zip(*results, strict=True))
        actions = np.concatenate([segment.actions for segment in segments])
        hashes = [value for segment in segments for value in segment.observation_hashes]
        state_question_count = self.rng.binomial(question_count, self.manifest.state_question_fraction)
        counts = question_count - state_question_count, state_question_count
        questions_by_segment = defaultdict(list)
        for kind, count, kind_scores in zip(QUESTION_KINDS, counts, scores.T, strict=True):
            keys = [compute_duplicate_key(*pair, kind) for pair in zip(hashes, actions.tolist(), strict=True)]
            for candidate_index in self._sample_candidates(
                keys, kind_scores, features, actions * (kind == "action"), count
            ):
                segment_index, step = candidates[candidate_index]
                questions_by_segment[segment_index].append(Question(step=step, kind=kind))
        return [
            QuerySelection(segments[index].recording, questions) for index, questions in questions_by_segment.items()
        ]

    def _sample_candidates(
        self, duplicate_keys: list[int], scores: Array, features: Array, groups: Array, count: int
    ) -> list[int]:
        """At most one of each set of duplicates, weighted by the square root of its size.

        That way both a loop that the agent is stuck in and a step that occurs once in an episode are queried.
        """
        visit_counts = Counter(duplicate_keys)
        unique_indices = list({key: index for index, key in enumerate(duplicate_keys)}.values())
        repeat_factor, recheck_keys = self._find_rechecks()
        weights = [
            visit_counts[key] ** 0.5
            * (
                RECHECK_SCORE
                if key in recheck_keys
                else score * repeat_factor ** min(self._query_counts[key], MAX_REPEATS)
            )
            for key, score in zip(visit_counts, scores[unique_indices].tolist(), strict=True)
        ]
        sampled = sample_diverse_indices(
            np.array(weights), features[unique_indices], groups[unique_indices], count, self.rng
        )
        indices = [unique_indices[index] for index in sampled]
        self._query_counts.update(duplicate_keys[index] for index in indices)
        return indices

    def _find_rechecks(self) -> tuple[float, set[int]]:
        """The repeat factor, which rises with the label error rate, and the duplicate keys to query again first.

        Those belong to labels that no duplicate has confirmed, and that are tied or have a high loss.
        """
        buffer, rows = self.buffer, self.buffer.get_training_rows()
        error_rate, error_probability = buffer.estimate_noise(rows)
        is_unconfirmed = (buffer["vote"][rows] != 0) & (error_probability > 0.02) & (error_probability <= 0.5)
        recheck_rows = rows[is_unconfirmed & ((buffer["loss"][rows] > 0.5) | (error_probability == 0.5))]
        repeat_factor = min(1, REPEAT_FACTOR + REPEAT_FACTOR_PER_ERROR_RATE * error_rate)
        return repeat_factor, set(buffer["duplicate_key"][recheck_rows].tolist())

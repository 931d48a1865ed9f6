"""Turns recordings into clips with the types of question that `labeling.feedback` lists."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from freshrl.contracts.experience import Recording
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.messages import QueueRefillRequest, RecordingRequest, RolloutOffer
from freshrl.feedback.buffer import FeedbackBuffer
from freshrl.feedback.network import FeedbackNetwork
from freshrl.fnn_trainer.clip_extraction import ExtractedClip, extract_clips, extract_pair_clip
from freshrl.fnn_trainer.pair_sampling import PairSampler
from freshrl.fnn_trainer.query_strategies.base import MIN_CHUNK_FRACTION, QueryStrategy
from freshrl.fnn_trainer.query_strategies.registry import load_query_strategy
from freshrl.messaging.service import ServiceContext

COMPARISON_FRACTION = 0.25
"""Of the questions, if both types are asked. A comparison takes a labeler about three times as long."""
MAX_TEACHER_COMPARISONS, TRAINED_STEPS_PER_COMPARISON = 16, 250
"""A teacher gets its next batch once the agent has trained on the last. It would otherwise judge only random play."""


class QuerySource:
    """Asks no questions, as in a run with only takeovers. The methods are called as those of a `QueryStrategy`."""

    def add_recording(self, recording: Recording) -> None:
        pass

    def select_clips(self, fnn: FeedbackNetwork, request: QueueRefillRequest) -> Iterator[ExtractedClip]:
        return iter(())

    def get_recording_request(self, request: QueueRefillRequest) -> RecordingRequest | None:
        return None


class StrategyQueries(QuerySource):
    """The good-or-bad questions of `strategy`. With a `pair_sampler`, comparisons from the same recordings too."""

    def __init__(self, strategy: QueryStrategy, pair_sampler: PairSampler | None) -> None:
        self._strategy, self._pair_sampler = strategy, pair_sampler

    def add_recording(self, recording: Recording) -> None:
        self._strategy.add_recording(recording)
        if self._pair_sampler:
            self._pair_sampler.add_recording(recording)

    def select_clips(self, fnn: FeedbackNetwork, request: QueueRefillRequest) -> Iterator[ExtractedClip]:
        spec, fraction = self._strategy.manifest.state_spec, COMPARISON_FRACTION if self._pair_sampler else 0
        request = request.model_copy(update={"question_count": math.ceil((1 - fraction) * request.question_count)})
        selections = self._strategy.select_queries(fnn, request)
        for recording, questions in selections:
            yield from extract_clips(recording, questions, spec)
        if self._pair_sampler and selections:
            count = math.ceil(fraction / (1 - fraction) * sum(len(questions) for _, questions in selections))
            pairs = self._pair_sampler.select_pairs(fnn, count, needs_privileged_state=request.needs_privileged_state)
            yield from (extract_pair_clip(*pair, spec) for pair in pairs)

    def get_recording_request(self, request: QueueRefillRequest) -> RecordingRequest | None:
        return self._strategy.get_recording_request(request)


class ComparisonQueries(QuerySource):
    """Each refill waits for a new chunk of recordings, so that it shows the current policy."""

    def __init__(
        self, manifest: RunManifest, pair_sampler: PairSampler, poll_offer: Callable[[], RolloutOffer | None]
    ) -> None:
        self._spec, self._pair_sampler, self._poll_offer = manifest.state_spec, pair_sampler, poll_offer
        self._new_chunk_fraction: float | None = None
        """Chunks received since the current refill asked for recordings. None if it has not."""
        self._trained_steps = self._due_trained_steps = 0

    def add_recording(self, recording: Recording) -> None:
        self._pair_sampler.add_recording(recording)
        if self._new_chunk_fraction is not None:
            self._new_chunk_fraction += recording.header.chunk_fraction

    def select_clips(self, fnn: FeedbackNetwork, request: QueueRefillRequest) -> Iterator[ExtractedClip]:
        if offer := self._poll_offer():
            self._trained_steps = offer.trained_steps
        is_teacher = request.needs_privileged_state
        if is_teacher and self._trained_steps < self._due_trained_steps:
            return
        self._new_chunk_fraction = self._new_chunk_fraction or 0
        if self._new_chunk_fraction >= MIN_CHUNK_FRACTION:
            count = min(request.question_count, MAX_TEACHER_COMPARISONS) if is_teacher else request.question_count
            pairs = self._pair_sampler.select_pairs(fnn, count, needs_privileged_state=is_teacher)
            self._new_chunk_fraction = None
            if self._trained_steps:  # the learner may be absent, or waiting for the first labels
                self._due_trained_steps = self._trained_steps + TRAINED_STEPS_PER_COMPARISON * len(pairs)
            yield from (extract_pair_clip(*pair, self._spec) for pair in pairs)

    def get_recording_request(self, request: QueueRefillRequest) -> RecordingRequest | None:
        if self._new_chunk_fraction is None or self._new_chunk_fraction >= MIN_CHUNK_FRACTION:
            return None
        return RecordingRequest(include_privileged_state=request.needs_privileged_state)


def create_query_source(context: ServiceContext, buffer: FeedbackBuffer, rng: np.random.Generator) -> QuerySource:
    manifest, settings = context.manifest, context.manifest.settings.labeling
    pair_sampler = PairSampler(manifest, rng) if "comparison" in settings.feedback else None
    if "binary" in settings.feedback:
        return StrategyQueries(load_query_strategy(settings.strategy)(manifest, buffer, rng), pair_sampler)
    if pair_sampler:
        return ComparisonQueries(manifest, pair_sampler, lambda: context.bus_client.poll_broadcast(RolloutOffer))
    return QuerySource()

"""The interface of a query strategy."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from freshrl.contracts.experience import Recording
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.messages import Question, QueueRefillRequest, RecordingRequest
from freshrl.feedback.buffer import FeedbackBuffer
from freshrl.feedback.network import FeedbackNetwork

MIN_CHUNK_FRACTION = 0.75
"""Recordings arrive one environment at a time, and one that failed sends fewer steps."""


class QuerySelection(NamedTuple):
    recording: Recording
    questions: list[Question]
    """Their steps must be among `find_queryable_steps(recording, spec)`."""


class QueryStrategy(ABC):
    """In each of its steps, the FNN trainer calls these methods in the order in which they are declared."""

    def __init__(self, manifest: RunManifest, buffer: FeedbackBuffer, rng: np.random.Generator) -> None:
        """`buffer` holds the labels so far, and the trainer keeps it current."""
        self.manifest, self.buffer, self.rng = manifest, buffer, rng

    @abstractmethod
    def add_recording(self, recording: Recording) -> None:
        """Called for each recording that an actor has sent."""

    @abstractmethod
    def select_queries(self, fnn: FeedbackNetwork, request: QueueRefillRequest) -> list[QuerySelection]:
        """About `request.question_count` questions, or none to be called again. Called only for a nonzero count."""

    @abstractmethod
    def get_recording_request(self, request: QueueRefillRequest) -> RecordingRequest | None:
        """What to request from the actors, which record nothing unless they are asked."""

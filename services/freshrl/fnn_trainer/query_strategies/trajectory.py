"""The paper's strategy, `rounds` (FRESH, algorithm 2): whole trajectories, first random ones, then one every N_c."""

import math
from collections import deque

import numpy as np

from freshrl.contracts.experience import Recording
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.messages import Question, QueueRefillRequest, RecordingRequest
from freshrl.feedback.buffer import FeedbackBuffer
from freshrl.feedback.network import FeedbackNetwork
from freshrl.fnn_trainer.clip_extraction import find_queryable_steps
from freshrl.fnn_trainer.query_strategies.base import QuerySelection, QueryStrategy

MAX_INCOMPLETE_EPISODES = 256
"""Bounds the recordings of actors that exited in the middle of an episode."""
RECORD_SECONDS = 120
"""Exceeds a retraining, and bounds the recordings that accumulate if the trainer has exited."""

type Trajectory = list[Recording]


class TrajectorySampling(QueryStrategy):
    def __init__(self, manifest: RunManifest, buffer: FeedbackBuffer, rng: np.random.Generator) -> None:
        super().__init__(manifest, buffer, rng)
        self._settings, self._initial_label_count = manifest.settings.labeling, manifest.settings.fnn.first_labels
        self._incomplete_episodes: dict[str, Trajectory] = {}
        self._best_trajectories: list[Trajectory] = []
        self._pending_selections: deque[QuerySelection] = deque()
        self._episode_count, self._is_random_phase = 0, True

    def add_recording(self, recording: Recording) -> None:
        self._update_phase()
        episode_id = recording.header.episode
        self._incomplete_episodes[episode_id] = [*self._incomplete_episodes.pop(episode_id, []), recording]
        if recording.header.ends_episode:
            self._episode_count += 1
            self._best_trajectories.append(self._incomplete_episodes.pop(episode_id))
            self._best_trajectories.sort(key=self._rank_trajectory)
            # Twice the trajectories that m_i requires, because some answers are "not sure".
            initial_count = math.ceil(2 * self._initial_label_count / self._settings.trajectory_questions)
            del self._best_trajectories[initial_count if self._is_random_phase else 1 :]
        if len(self._incomplete_episodes) > MAX_INCOMPLETE_EPISODES:
            del self._incomplete_episodes[next(iter(self._incomplete_episodes))]

    def select_queries(self, fnn: FeedbackNetwork, request: QueueRefillRequest) -> list[QuerySelection]:
        """Lines 4 to 6, and 13 to 15."""
        self._update_phase()
        required_episodes = self._settings.random_episodes if self._is_random_phase else self._settings.round_episodes
        if not self._pending_selections and self._best_trajectories and self._episode_count >= required_episodes:
            self._pending_selections.extend(self._sample_questions(self._best_trajectories.pop(0)))
            if not self._is_random_phase:
                self._episode_count = 0
        selections: list[QuerySelection] = []
        while (
            self._pending_selections
            and sum(len(selection.questions) for selection in selections) < request.question_count
        ):
            selections.append(self._pending_selections.popleft())
        return selections

    def get_recording_request(self, request: QueueRefillRequest) -> RecordingRequest:
        """Lines 1 to 3: the learner grants no credit in the random phase, so this request drives collection."""
        has_trajectories = bool(self._best_trajectories or self._pending_selections)
        has_enough = self._episode_count >= self._settings.random_episodes and has_trajectories
        return RecordingRequest(
            include_privileged_state=request.needs_privileged_state,
            collect_now=self._is_random_phase and not self._has_initial_labels and not has_enough,
            record_seconds=RECORD_SECONDS,
        )

    def _rank_trajectory(self, trajectory: Trajectory) -> float:
        """Higher scores come first, unless the reward is hidden."""
        return -trajectory[-1].header.score if self.manifest.settings.shaping.game_weight else self.rng.random()

    @property
    def _has_initial_labels(self) -> bool:
        return sum(self.buffer.count_labels()) >= self._initial_label_count

    def _update_phase(self) -> None:
        """Once the first m_i labels have arrived, discard the remaining random trajectories."""
        if self._is_random_phase and self._has_initial_labels:
            self._is_random_phase, self._episode_count, self._best_trajectories = False, 0, []
            self._pending_selections.clear()

    def _sample_questions(self, trajectory: Trajectory) -> list[QuerySelection]:
        """About `labeling.trajectory_questions` steps, uniformly from the whole trajectory."""
        steps_by_recording = [find_queryable_steps(recording, self.manifest.state_spec) for recording in trajectory]
        probability = self._settings.trajectory_questions / max(1, sum(map(len, steps_by_recording)))
        selections = []
        for recording, steps in zip(trajectory, steps_by_recording, strict=True):
            questions = [
                Question(
                    step=step, kind="state" if self.rng.random() < self.manifest.state_question_fraction else "action"
                )
                for step in steps[self.rng.random(len(steps)) < probability].tolist()
            ]
            if questions:
                selections.append(QuerySelection(recording, questions))
        return selections

"""Steps an actor's environments in lockstep, and collects chunks. No I/O."""

from collections.abc import Callable
from time import perf_counter

import numpy as np

from freshrl.actor.behavior_policy import ActionSelection, BehaviorPolicy
from freshrl.actor.loop_detector import LoopDetector
from freshrl.actor.render_budget import RecordingPlan, RenderBudget
from freshrl.actor.segment_builder import RecordingOptions, SegmentBuilder, build_chunk, find_lost_life_rows
from freshrl.actor.step_budget import StepBudget
from freshrl.actor.trial_tracker import TrialTracker
from freshrl.contracts.array_dict import stack_arrays
from freshrl.contracts.experience import Chunk, ChunkHeader, EpisodeSummary, Recording, TrustTrial
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.messages import RecordingRequest
from freshrl.envs.adapter import EnvError
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.factory import is_atari
from freshrl.envs.seeds import TRAINING_SEEDS

MAX_CONSECUTIVE_ERRORS_PER_ENV = 2
"""The count is over all environments, and any successful step resets it."""
CALIBRATION_STEPS = 4
"""After this many steps of a chunk, the environments that exceed the step budget pause until a later chunk."""


class RolloutWorker:
    def __init__(self, manifest: RunManifest, rng: np.random.Generator) -> None:
        self._env, self._settings = manifest.env, manifest.settings.actor
        self.behavior_policy = BehaviorPolicy(manifest, rng)
        stall_steps = self._settings.stall_steps if self._settings.restart_stalled else 0
        self._runners = [
            EpisodeRunner(
                manifest.state_spec, TRAINING_SEEDS[rng.integers(len(TRAINING_SEEDS))], stall_steps=stall_steps
            )
            for _ in range(self._settings.envs)
        ]
        self._trial_trackers = list(map(TrialTracker, self._runners))
        self._loop_detectors = [LoopDetector(manifest.state_spec) for _ in self._runners]
        self._render_budget, self._rng = RenderBudget(manifest), rng
        self._step_budget, self._consecutive_error_count = StepBudget(self._settings), 0
        self._counts_lives = manifest.settings.learner.end_return_on_life_loss and is_atari(self._env.env_id)

    @property
    def is_env_slow(self) -> bool:
        """Fewer than half of the environments fit in `actor.chunk_seconds`."""
        return self._step_budget.max_env_count < self._settings.envs / 2

    def collect_chunk(
        self,
        recording_request: RecordingRequest | None = None,
        *,
        policy_version: int = 0,
        fnn_version: int = 0,
        label_count: int = 0,
        is_stopping: Callable[[], bool] = lambda: False,
    ) -> tuple[Chunk, list[Recording]]:
        """Take `actor.chunk_steps` steps in each selected environment, or more if a recording for people needs them."""
        indices = self._step_budget.select_envs()
        runners = [self._runners[index] for index in indices]
        plan = self._render_budget.plan_recording(recording_request, runners) if recording_request else None
        if plan:
            plan = plan._replace(env_indices=[indices[position] for position in plan.env_indices])
        with self._render_budget.measure_chunk():
            segments, episodes, trials = self._collect_segments(indices, plan, label_count, is_stopping)
        header = ChunkHeader(
            policy_version=policy_version,
            fnn_version=fnn_version,
            episodes=episodes,
            trust_trials=trials,
            lost_life_rows=find_lost_life_rows(segments),
            origins=[segment.origin for segment in segments],
        )
        recorded_segments = [segment for segment in segments if segment.is_recorded]
        step_count = sum(len(segment.steps) for segment in recorded_segments)
        recordings = [segment.build_recording(len(segment.steps) / step_count) for segment in recorded_segments]
        return build_chunk(header, segments, self._env), recordings

    def _collect_segments(
        self, indices: list[int], plan: RecordingPlan | None, label_count: int, is_stopping: Callable[[], bool]
    ) -> tuple[list[SegmentBuilder], list[EpisodeSummary], list[TrustTrial]]:
        open_segments = {index: self._open_segment(index, plan) for index in indices}
        closed_segments, episodes, trials = [], [], []
        for step_index in range(plan.step_count if plan else self._settings.chunk_steps):
            if step_index == CALIBRATION_STEPS and (env_count := self._step_budget.max_env_count) < len(indices) / 2:
                indices = sorted(indices, key=lambda index: not open_segments[index].is_recorded)[:env_count]
            selections = self.behavior_policy.select_actions(
                stack_arrays([runner.state for runner in self._runners]),
                np.array([detector.is_looping for detector in self._loop_detectors]),
            )
            for index in indices:
                runner, selection = self._runners[index], selections[index]
                segment, previous_info, previous_score = open_segments[index], runner.info, runner.score
                has_stepped = self._try_step(runner, segment, selection)
                if self._counts_lives and runner.info["lives"] < previous_info["lives"]:
                    segment.mark_lost_life()
                if has_stepped and runner.is_done:
                    episodes.append(
                        EpisodeSummary(score=runner.score, steps=runner.step_count, guided=selection.guided)
                    )
                if has_stepped and (tracker := self._trial_trackers[index]).is_done:
                    trials += tracker.end_trial(self.behavior_policy.end_trial(index), selection.epsilon, label_count)
                if not has_stepped or runner.is_done:
                    runner.reset()
                    closed_segments.append(segment)
                    open_segments[index] = self._open_segment(index, plan)
                if self._settings.loop_epsilon and not self._env.bounds:
                    has_progressed = runner.step_count == 0 or runner.score > previous_score
                    self._loop_detectors[index].record_state(runner.state, has_progressed=has_progressed)
            if is_stopping() and any(segment.steps for segment in [*closed_segments, *open_segments.values()]):
                break
        return [segment for segment in [*closed_segments, *open_segments.values()] if segment.steps], episodes, trials

    def _open_segment(self, index: int, plan: RecordingPlan | None) -> SegmentBuilder:
        options = None
        if plan and index in plan.env_indices:
            offset = int(self._rng.integers(plan.frame_interval))
            options = RecordingOptions(
                plan.is_privileged, self._render_budget.render_frame, plan.frame_interval, offset
            )
        return SegmentBuilder(self._runners[index], options)

    def _try_step(self, runner: EpisodeRunner, segment: SegmentBuilder, selection: ActionSelection) -> bool:
        """Returns False if the environment failed. Its earlier steps are kept, and the episode is not scored."""
        start_time = perf_counter()
        try:
            segment.step(selection)
        except EnvError as error:
            self._consecutive_error_count += 1
            if self._consecutive_error_count > MAX_CONSECUTIVE_ERRORS_PER_ENV * len(self._runners):
                raise
            runner.discard_env(error)
            return False
        self._step_budget.record_step(perf_counter() - start_time)
        self._consecutive_error_count = 0
        return True

"""Scores a policy on whole episodes, without exploration."""

import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any, Literal, NamedTuple, Protocol

from freshrl.contracts.array_dict import ArrayDict, stack_arrays
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.serialization import Array
from freshrl.envs.adapter import EnvError
from freshrl.envs.atari import NOOP_FRAMES, get_emulator_state
from freshrl.envs.episode_runner import MAX_ATTEMPTS, EpisodeRunner
from freshrl.envs.factory import is_atari, make_env
from freshrl.envs.preprocessing import Action, unbatch_actions
from freshrl.envs.seeds import derive_retry_seed
from freshrl.evaluation.jobs import Job, run_job

BATCH_EPISODES = 8
DEFAULT_MAX_STEPS = 10_000
"""For an environment that declares no limit on the length of an episode."""

type StepCallback = Callable[[EpisodeRunner, Action | None], object]
"""Called before each step with its action, and after the last step with None."""
type EndReason = Literal["finished", "stalled", "step_limit", "env_error", "interrupted"]


class BatchPolicy(Protocol):
    def select_actions(self, states: ArrayDict, episode_indices: Sequence[int] = (), /) -> Array:
        """`episode_indices` holds the index of the episode that each state is from."""


class EpisodeResult(NamedTuple):
    score: float
    steps: int
    end_reason: EndReason
    has_reward: bool = False
    """Some step had a nonzero reward."""
    has_valid_score: bool = False
    """False if the episode was stalled or interrupted while it accrued costs, which ending it early hides."""
    error_count: int = 0
    """Attempts at this episode that an `EnvError` ended."""

    @property
    def is_finished(self) -> bool:
        return self.end_reason == "finished"

    @property
    def is_interrupted(self) -> bool:
        return self.end_reason == "interrupted"


def find_equivalent_seeds(manifest: RunManifest, seeds: Sequence[int], sticky: float | None = None) -> list[int]:
    """For each seed, the first one that gives an identical episode.

    Without sticky actions only the no-op start of an Atari game is random, so a third of 30 episodes are duplicates.
    """
    env_spec = manifest.env
    if not is_atari(env_spec.env_id) or (env_spec.atari.repeat_action_probability if sticky is None else sticky):
        return list(seeds)
    with closing(make_env(env_spec, sticky)) as env:
        first_seeds: dict[bytes, int] = {}

        def get_initial_state(seed: int) -> bytes:
            env.reset(seed=seed)
            return get_emulator_state(env)[1].tobytes()

        return [first_seeds.setdefault(get_initial_state(seed), seed) for seed in seeds]


class EpisodeEvaluator:
    """A pool of environments that is kept between calls, because creating one can take as long as an episode."""

    def __init__(
        self,
        manifest: RunManifest,
        *,
        sticky: float | None = None,
        stall_steps: int = 0,
        noop_frames: range = NOOP_FRAMES,
    ) -> None:
        self.manifest, self._sticky, self._stall_steps, self._noop_frames = manifest, sticky, stall_steps, noop_frames
        self._is_atari = is_atari(manifest.env.env_id)
        self._idle_runners: list[EpisodeRunner] = []
        self.declared_max_steps: float = math.inf
        """The environment's own limit on an episode's steps. Known once an episode has started."""

    def run_episodes(self, policy: BatchPolicy, seeds: Sequence[int], **options: Any) -> list[EpisodeResult]:
        """Run `iterate_episodes` to completion."""
        return run_job(self.iterate_episodes(policy, seeds, **options))

    def iterate_episodes(
        self,
        policy: BatchPolicy,
        seeds: Sequence[int],
        *,
        on_step: StepCallback | None = None,
        is_interrupted: Callable[[], bool] = lambda: False,
        max_steps: int | None = None,
        stall_grace_steps: int = 0,
        only_zero_reward_stalls: bool = False,
        on_progress: Callable[[int, int], object] = lambda ended_count, step_count: None,
    ) -> Job[list[EpisodeResult]]:
        """Run one episode for each seed. One that an `EnvError` ends is retried, up to `MAX_ATTEMPTS` times.

        `on_step` is called only for the first episode. With `only_zero_reward_stalls`, a stall truncates an
        episode only where that leaves its score unchanged.
        """
        results = [EpisodeResult(0, 0, "interrupted")] * len(seeds)
        pending, active = deque(range(len(seeds))), dict[int, EpisodeRunner]()
        was_interrupted, error_counts, step_count = False, Counter[int](), 0
        while active or (pending and not was_interrupted):
            while pending and len(active) < BATCH_EPISODES:
                index = pending.popleft()
                runner = active[index] = self._start_episode(derive_retry_seed(seeds[index], error_counts[index]))
                if detector := runner.stall_detector:
                    detector.grace_steps, detector.requires_zero_reward = stall_grace_steps, only_zero_reward_stalls
            actions = policy.select_actions(stack_arrays([runner.state for runner in active.values()]), list(active))
            was_interrupted, step_count = is_interrupted(), step_count + len(active)
            for (index, runner), action in zip(list(active.items()), unbatch_actions(actions), strict=True):
                end_reason: EndReason | None
                try:
                    if on_step and index == 0 and not error_counts[0]:
                        on_step(runner, action)
                    runner.step(action)
                    end_reason = self._get_end_reason(runner, max_steps) or ("interrupted" if was_interrupted else None)
                except EnvError as error:
                    error_counts[index] += 1
                    if error_counts[index] == MAX_ATTEMPTS and not runner.step_count:
                        raise
                    runner.discard_env(error)
                    end_reason = "env_error"
                if end_reason:
                    if on_step and index == 0 and not error_counts[0]:
                        with suppress(EnvError):  # the score is valid, even if the final state cannot be rendered
                            on_step(runner, None)
                    self._idle_runners.append(active.pop(index))
                    if end_reason == "env_error" and error_counts[index] < MAX_ATTEMPTS:
                        pending.append(index)
                    else:
                        results[index] = _summarize_episode(runner, end_reason, error_counts[index])
            on_progress(len(seeds) - len(pending) - len(active), step_count)
            yield
        return results

    def close(self) -> None:
        while self._idle_runners:
            self._idle_runners.pop().close()

    def _start_episode(self, seed: int) -> EpisodeRunner:
        if self._idle_runners:
            (runner := self._idle_runners.pop()).reset(seed)
            return runner
        runner = EpisodeRunner(
            self.manifest.state_spec,
            seed,
            sticky=self._sticky,
            stall_steps=self._stall_steps,
            noop_frames=self._noop_frames,
        )
        self.declared_max_steps = runner.declared_max_steps
        return runner

    def _get_end_reason(self, runner: EpisodeRunner, max_steps: int | None) -> EndReason | None:
        if runner.is_stalled:
            return "stalled"
        if runner.is_done:  # the emulator truncates only at its frame limit
            return "step_limit" if self._is_atari and not runner.terminated else "finished"
        default_max_steps = DEFAULT_MAX_STEPS if math.isinf(self.declared_max_steps) else math.inf
        return "step_limit" if runner.step_count >= (max_steps or default_max_steps) else None


def _summarize_episode(runner: EpisodeRunner, end_reason: EndReason, error_count: int) -> EpisodeResult:
    has_valid_score = not runner.has_negative_reward if end_reason == "interrupted" else runner.has_valid_score
    has_reward = runner.has_positive_reward or runner.has_negative_reward
    return EpisodeResult(runner.score, runner.step_count, end_reason, has_reward, has_valid_score, error_count)

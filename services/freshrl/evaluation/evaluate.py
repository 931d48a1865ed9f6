"""Scores a stored policy on the evaluation seeds, on all cores."""

import math
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import batched, chain
from pathlib import Path
from statistics import fmean

import joblib
import numpy as np

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.score_format import format_score
from freshrl.contracts.serialization import Array
from freshrl.envs.factory import is_atari
from freshrl.envs.seeds import VALIDATION_SEEDS
from freshrl.evaluation.episodes import BATCH_EPISODES, EpisodeEvaluator, EpisodeResult, find_equivalent_seeds
from freshrl.evaluation.video import record_video
from freshrl.inference.policy import Policy
from freshrl.networks.device import initialize_process

PROGRESS_SECONDS = 0.5
TRUNCATION_REASONS = {
    "step_limit": "at the step limit",
    "stalled": "because the agent was stuck",
    "env_error": "because the environment kept failing",
    "interrupted": "because time ran out",
}

type ProgressCallback = Callable[[int, int, int], object]
"""Receives the number of episodes ended, the total number of episodes and the number of steps taken."""


@dataclass(frozen=True)
class Evaluation:
    env_spec: EnvSpec
    results: list[EpisodeResult]

    @property
    def scores(self) -> list[float]:
        return [result.score for result in self.results]

    @property
    def mean(self) -> float:
        return fmean(self.scores)

    @property
    def cut(self) -> list[bool]:
        """For each episode, True if it was stopped before the environment ended it."""
        return [not result.is_finished for result in self.results]

    @property
    def has_reward(self) -> bool:
        """An Atari game always has a score, even if it is 0."""
        return is_atari(self.env_spec.env_id) or any(result.has_reward for result in self.results)

    def format_summary(self) -> str:
        episode_count = len(self.results)
        if self.has_reward:
            score_range = f"from {format_score(min(self.scores))} to {format_score(max(self.scores))}"
            title = "Score so far" if any(self.cut) else "Score"
            lines = [f"{title}: {format_score(self.mean)} (mean of {episode_count} episodes, {score_range})"]
        else:
            lines = [
                f"No reward in {episode_count} episodes, so there is no score. "
                "Without reward, a run selects its policy by feedback and recency."
            ]
        reasons = Counter(result.end_reason for result in self.results if not result.is_finished)
        lines += [
            f"{count} of {episode_count} episodes were cut {TRUNCATION_REASONS[key]}." for key, count in reasons.items()
        ]
        if restarted_count := sum(result.error_count > 0 for result in self.results):
            lines.append(f"{restarted_count} of {episode_count} episodes were restarted after an environment error.")
        return "\n".join(lines)


def evaluate_policy(
    policy: Policy,
    seeds: range,
    *,
    sticky: float | None = None,
    max_steps: int | None = None,
    video_path: Path | None = None,
    on_progress: ProgressCallback = lambda *_: None,
    initialize_worker: Callable[[], object] | None = None,
) -> Evaluation:
    """`max_steps` replaces the default step limit, and disables truncation on a stall."""
    manifest = policy.manifest
    reserved_seeds = VALIDATION_SEEDS[: manifest.settings.actor.validation_episodes]
    if seeds.start < reserved_seeds.stop and reserved_seeds.start < seeds.stop:
        raise FreshError(
            f"seeds {reserved_seeds.start} to {reserved_seeds.stop - 1} are reserved for validation; use other seeds"
        )
    equivalent_seeds = find_equivalent_seeds(manifest, seeds, sticky)
    distinct_seeds = list(dict.fromkeys(equivalent_seeds))
    # Only image environments are slow enough to amortize starting a process on each core.
    core_count = joblib.cpu_count() if manifest.env.image_size else 1
    shard_size = max(BATCH_EPISODES, math.ceil(len(distinct_seeds) / core_count))
    shards = list(batched(distinct_seeds, shard_size, strict=False))
    with _report_progress(len(shards), len(distinct_seeds), on_progress) as counters:
        shard_results = joblib.Parallel(len(shards), initializer=initialize_worker)(
            joblib.delayed(_evaluate_shard)(
                policy, shard, sticky, max_steps, None if index else video_path, counters[index]
            )
            for index, shard in enumerate(shards)
        )
    results = dict(zip(distinct_seeds, chain.from_iterable(shard_results), strict=True))
    return Evaluation(manifest.env, [results[seed] for seed in equivalent_seeds])


def _evaluate_shard(
    policy: Policy,
    seeds: Sequence[int],
    sticky: float | None,
    max_steps: int | None,
    video_path: Path | None,
    counters: Array,
) -> list[EpisodeResult]:
    def update_counters(ended_count: int, step_count: int) -> None:
        counters[:] = ended_count, step_count

    initialize_process(threads=1, seed=None)
    stall_steps = 0 if max_steps else policy.manifest.settings.actor.stall_steps
    with (
        closing(EpisodeEvaluator(policy.manifest, sticky=sticky, stall_steps=stall_steps)) as episode_evaluator,
        record_video(video_path) if video_path else nullcontext() as on_step,
    ):
        return episode_evaluator.run_episodes(
            policy,
            seeds,
            on_step=on_step,
            max_steps=max_steps,
            only_zero_reward_stalls=True,
            on_progress=update_counters,
        )


@contextmanager
def _report_progress(shard_count: int, episode_count: int, on_progress: ProgressCallback) -> Iterator[Array]:
    """Yields counters [shard_count, 2] in a memory-mapped file, which joblib shares with its workers."""
    is_done = threading.Event()
    with tempfile.NamedTemporaryFile() as file:
        counters = np.memmap(file.name, np.int64, "r+", shape=(shard_count, 2))

        def report_until_done() -> None:
            while not is_done.wait(PROGRESS_SECONDS):
                ended_count, step_count = counters.sum(0).tolist()
                on_progress(ended_count, episode_count, step_count)

        reporter = threading.Thread(target=report_until_done, daemon=True)
        reporter.start()
        try:
            yield counters
        finally:
            is_done.set()
            reporter.join()

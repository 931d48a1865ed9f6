"""The end of a run: validates the last policy, then scores and records the best one, within a deadline."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from freshrl.envs.seeds import EVALUATION_SEED
from freshrl.evaluation.episodes import EpisodeEvaluator, find_equivalent_seeds
from freshrl.evaluation.evaluate import Evaluation
from freshrl.evaluation.jobs import run_job
from freshrl.evaluation.model_selection import ModelSelector
from freshrl.evaluation.video import record_video
from freshrl.inference.policy import Policy
from freshrl.storage.artifacts import read_last_policy
from freshrl.storage.evaluation_scores import find_agent_key, save_evaluation_score

RECORDED_BATCH_EPISODES, TOTAL_EPISODES = 3, 30
VALIDATION_FRACTION = 0.7
"""Fraction of the time until the deadline. Validation runs first, because selecting the last policy requires it."""
LEASE_TIMEOUT_SECONDS = 9
"""Exceeds the lease of an actor that was killed. One that is alive on another machine keeps the lease."""


def run_final_evaluation(
    selector: ModelSelector, video_path: Path | None, deadline: float, is_stopping: Callable[[], bool]
) -> list[str]:
    """Returns the lines to print. Without `video_path` it only validates. `deadline` is a `time.monotonic()` value."""

    def create_stop_condition(end_time: float) -> Callable[[], bool]:
        return lambda: is_stopping() or time.monotonic() > end_time

    manifest, store, now = selector.manifest, selector.store, time.monotonic()
    if not (last_policy := read_last_policy(store)):
        return ["The run stopped before the learner had a policy, so there is no score."]
    validation_end = now + (deadline - now) * VALIDATION_FRACTION
    is_lease_wait_timed_out = create_stop_condition(min(validation_end, now + LEASE_TIMEOUT_SECONDS))
    while not selector.lease.is_holder and not is_lease_wait_timed_out():
        time.sleep(0.1)
    if selector.lease.is_holder:
        # A batch of episodes that starts in the second half of the time might not finish.
        should_finish = create_stop_condition((time.monotonic() + validation_end) / 2)
        run_job(selector.validate(last_policy, create_stop_condition(validation_end), should_finish=should_finish))
    if is_stopping() or not video_path:
        return []

    agent_key = find_agent_key(store)
    policy, is_interrupted = Policy.load(manifest, store), create_stop_condition(deadline)
    equivalent_seeds = find_equivalent_seeds(manifest, range(EVALUATION_SEED, EVALUATION_SEED + TOTAL_EPISODES))
    distinct_seeds = list(dict.fromkeys(equivalent_seeds))
    with closing(EpisodeEvaluator(manifest, stall_steps=manifest.settings.actor.stall_steps)) as episode_evaluator:
        run_episodes = partial(episode_evaluator.run_episodes, policy, is_interrupted=is_interrupted)
        with record_video(video_path) as on_step:
            results = run_episodes(distinct_seeds[:RECORDED_BATCH_EPISODES], on_step=on_step)
        if is_stopping():
            return [f"Video, cut short: {video_path}"]
        if time.monotonic() + 2 < deadline:
            all_results = results + run_episodes(distinct_seeds[RECORDED_BATCH_EPISODES:])
            # If some were interrupted, the finished ones are a sample biased toward short episodes.
            if not any(result.is_interrupted for result in all_results):
                results = [all_results[distinct_seeds.index(seed)] for seed in equivalent_seeds]
    evaluation = Evaluation(manifest.env, results)
    lines = evaluation.format_summary().splitlines()
    if len(results) == TOTAL_EPISODES:
        save_evaluation_score(store, agent_key, evaluation.mean)
    elif evaluation.has_reward:
        lines.append(f"Only an estimate: time ran out before the {TOTAL_EPISODES} episodes of `freshrl evaluate`.")
    return [*lines, f"Video: {video_path}"]

"""Model selection: validates policies on their own seeds, and stores the best."""

from collections.abc import Callable
from functools import partial
from statistics import fmean

from freshrl.contracts import object_keys
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader, ValidationResult
from freshrl.contracts.manifest import RunManifest
from freshrl.envs.atari import VALIDATION_NOOP_FRAMES
from freshrl.envs.seeds import VALIDATION_SEEDS
from freshrl.evaluation.episodes import BATCH_EPISODES, EpisodeEvaluator, EpisodeResult, StepCallback
from freshrl.evaluation.feedback_score import FeedbackScorer, is_significantly_lower
from freshrl.evaluation.jobs import Job
from freshrl.evaluation.ranking import compare_policies, get_record_score, is_clearly_worse
from freshrl.feedback.network import build_fnn
from freshrl.inference.policy import Policy
from freshrl.storage.artifacts import Artifact, ArtifactSeries, read_best_policy
from freshrl.storage.database import Database
from freshrl.storage.leader_lease import LeaderLease, find_min_epoch
from freshrl.storage.lease_keeper import LeaseKeeper
from freshrl.storage.object_store import ObjectStore

ROLE = "evaluator"
MAX_RETRIED_STALLS = 2
"""A rarely stalling policy may outscore a bad one, so up to this many stalled episodes per batch are rerun in full."""
TIE_BREAK_STEPS, HIDDEN_REWARD_STEPS = 500, 1000
"""Limits on the length of an episode that the FNN scores."""


class ModelSelector:
    """The only writer of `best/` and `validations/`. It writes only while it holds the run's evaluator lease."""

    def __init__(self, manifest: RunManifest, store: ObjectStore, database: Database) -> None:
        self.manifest, self.store, self._settings = manifest, store, manifest.settings.actor
        self.episode_evaluator = EpisodeEvaluator(
            manifest, stall_steps=self._settings.stall_steps, noop_frames=VALIDATION_NOOP_FRAMES
        )
        self.seeds = VALIDATION_SEEDS[: self._settings.validation_episodes]
        self.lease = LeaseKeeper(LeaderLease(database, manifest.run, ROLE, min_epoch=find_min_epoch(store, ROLE)))
        self._version, self._is_reward_hidden = 0, not manifest.settings.shaping.game_weight

    def validate(
        self,
        candidate: Artifact[PolicyHeader],
        is_interrupted: Callable[[], bool] = lambda: False,
        on_step: StepCallback | None = None,
        *,
        accept_partial: bool = False,
        should_finish: Callable[[], bool] = lambda: False,
    ) -> Job[bool]:
        """Store `candidate` as the best policy unless it is worse. Returns True if its score is better.

        With `accept_partial`, the score so far of an interrupted episode counts if it is a lower bound. Once
        `should_finish()`, no further batch of episodes starts, and the validation counts as complete. If the
        reward is hidden, the scores are only recorded, and every comparison is a tie.
        """
        policy, best = Policy.from_weights(self.manifest, candidate.arrays), read_best_policy(self.store)
        header, results, is_complete = candidate.header, list[EpisodeResult](), False
        episode_count = len(self.seeds)
        if header.searched and best and best.header.validation:  # slow episodes may have limited the best one's
            episode_count = min(episode_count, len(best.header.validation.scores) + best.header.validation.stalled)
        while not is_complete and not (results and is_interrupted()):
            seeds = self.seeds[len(results) :][:BATCH_EPISODES]
            batch_results = yield from self._run_batch(policy, seeds, None if results else on_step, is_interrupted)
            is_partial = any(result.is_interrupted for result in batch_results)
            if is_partial and (
                results or not accept_partial or not all(result.has_valid_score for result in batch_results)
            ):
                break
            results += batch_results
            validation = _summarize_results(results)
            header = header.model_copy(update={"validation": validation})
            exceeds_steps = sum(result.steps for result in results + batch_results) > self._settings.validation_steps
            is_worse = best is not None and not self._is_reward_hidden and is_clearly_worse(header, best.header)
            is_decided = len(results) >= episode_count or exceeds_steps or is_worse or validation.stalled > 0
            is_complete = (is_decided or should_finish()) and not is_partial
        if not results:
            return False
        comparison = "better" if best is None else compare_policies(header, best.header, is_complete=is_complete)
        if best and self._is_reward_hidden:
            comparison = "tie"
        is_promoted = comparison in ("better", "similar")
        if best and comparison == "tie" and not header.searched:
            best_policy = Policy.from_weights(self.manifest, best.arrays)
            # Between new labels nothing else favors the newer policy, so near ties must not let the score drift down.
            is_strict = self._is_reward_hidden and header.fnn_version == best.header.fnn_version
            is_promoted = not (
                yield from self._has_lower_feedback_score(policy, best_policy, is_interrupted, is_strict=is_strict)
            )
        if is_promoted and best and best.header.validation:
            validation.record = get_record_score(best.header.validation)
        is_stored = self._store_result(candidate._replace(header=header), best, is_promoted=is_promoted)
        return is_stored and comparison == "better"

    def close(self) -> None:
        self.lease.close()
        self.episode_evaluator.close()

    def _run_batch(
        self, policy: Policy, seeds: range, on_step: StepCallback | None, is_interrupted: Callable[[], bool]
    ) -> Job[list[EpisodeResult]]:
        iterate_episodes = partial(self.episode_evaluator.iterate_episodes, policy, is_interrupted=is_interrupted)
        results = dict(zip(seeds, (yield from iterate_episodes(seeds, on_step=on_step)), strict=True))
        stalled_seeds = [
            seed for seed, result in results.items() if result.end_reason == "stalled" and not result.has_valid_score
        ]
        max_steps = self._settings.validation_steps
        if (
            len(stalled_seeds) <= MAX_RETRIED_STALLS
            or len(stalled_seeds) * self.episode_evaluator.declared_max_steps <= max_steps
        ):
            results |= zip(
                stalled_seeds, (yield from iterate_episodes(stalled_seeds, stall_grace_steps=max_steps)), strict=True
            )
        return list(results.values())

    def _has_lower_feedback_score(
        self, candidate: Policy, best: Policy, is_interrupted: Callable[[], bool], *, is_strict: bool
    ) -> Job[bool]:
        """True if the newest FNN scores `candidate` lower than `best`: significantly, unless `is_strict`."""
        if not (stored_fnn := ArtifactSeries(self.store, "fnn", FnnHeader).read_latest()):
            return False
        fnn = build_fnn(self.manifest.state_spec, self.manifest.settings.fnn, stored_fnn.arrays)
        scores, max_steps = [], HIDDEN_REWARD_STEPS if self._is_reward_hidden else TIE_BREAK_STEPS
        for policy in candidate, best:
            scorer, seeds = FeedbackScorer(policy, fnn, max_steps), self.seeds[:BATCH_EPISODES]
            yield from self.episode_evaluator.iterate_episodes(
                scorer, seeds, is_interrupted=is_interrupted, max_steps=max_steps
            )
            scores.append(scorer.get_episode_scores())
        if is_interrupted():
            return False
        return fmean(scores[0]) < fmean(scores[1]) if is_strict else is_significantly_lower(*scores)

    def _store_result(
        self, candidate: Artifact[PolicyHeader], compared_best: Artifact[PolicyHeader] | None, *, is_promoted: bool
    ) -> bool:
        """Stores nothing if the lease is lost, or if another holder replaced the `compared_best` policy meanwhile."""
        epoch, best = self.lease.confirm_epoch(), read_best_policy(self.store)
        if epoch is None or (best and best.key) != (compared_best and compared_best.key):
            return False
        series, header = ArtifactSeries(self.store, "best", PolicyHeader), candidate.header
        self._version = max(self._version, series.get_last_version()) + 1
        if header.searched:  # the learner never had these weights, so they get the evaluator's epoch and version
            header = header.model_copy(update={"epoch": epoch, "version": self._version})
        if is_promoted or not header.searched:
            self.store.put(object_keys.format_validation_key(epoch, self._version), header.model_dump_json().encode())
        if is_promoted:
            series.put(epoch, self._version, header, candidate.arrays)
        return True


def _summarize_results(results: list[EpisodeResult]) -> ValidationResult:
    scores = [result.score for result in results if result.has_valid_score]
    return ValidationResult(scores=scores, stalled=len(results) - len(scores))

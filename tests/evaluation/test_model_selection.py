from itertools import count

import numpy as np
import pytest

from freshrl.agents.dqn import QNetwork
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader, ValidationResult
from freshrl.envs.atari import get_emulator_state
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.evaluation.episodes import EpisodeEvaluator, find_equivalent_seeds
from freshrl.evaluation.jobs import run_job
from freshrl.evaluation.ranking import compare_policies, is_clearly_worse
from freshrl.feedback.network import FeedbackNetwork
from freshrl.inference.policy import Policy
from freshrl.networks.weights import export_weights
from freshrl.storage.artifacts import Artifact, ArtifactSeries, read_best_policy
from in_process_run import DQN_SETTINGS, make_manifest
from polling import wait_until


def make_header(version, scores=None, stalled=0, labels=0, record=None):
    validation = scores and ValidationResult(scores=scores, stalled=stalled, record=record)
    return PolicyHeader(epoch=1, version=version, steps=0, updates=0, labels=labels, validation=validation)


def make_button_weights(manifest, *, is_correct):
    """Weights that select the lit button if `is_correct`, and otherwise never select it."""
    arrays = {name: 0 * array for name, array in export_weights(QNetwork(manifest.state_spec)).items()}
    arrays["encoder.inputs.vector.scale"] += 1
    for light_index in range(3):
        arrays["encoder.inputs.vector.layer.weight"][light_index, light_index] = arrays["encoder.projection.0.weight"][
            light_index, light_index
        ] = 1
        arrays["encoder.projection.1.weight"][light_index] = arrays["advantage.weight"][
            (light_index + (not is_correct)) % 3, light_index
        ] = 1
    return arrays


def test_an_episode_depends_on_its_seed_and_not_on_the_env_instance():
    manifest = make_manifest("toy_envs:Rewarded-v0", **DQN_SETTINGS)
    policy = Policy.from_weights(manifest, export_weights(QNetwork(manifest.state_spec)))
    batch_results = EpisodeEvaluator(manifest).run_episodes(policy, range(20))
    assert batch_results == [EpisodeEvaluator(manifest).run_episodes(policy, [seed])[0] for seed in range(20)]
    assert len({result.score for result in batch_results}) > 1


def test_atari_seeds_with_the_same_start_give_the_same_episode():
    manifest = make_manifest("skiing", **DQN_SETTINGS)
    equivalent_seeds = find_equivalent_seeds(manifest, range(30))
    assert 12 < len(set(equivalent_seeds)) < 26 and find_equivalent_seeds(make_manifest(), range(3)) == [0, 1, 2]

    def get_final_state(seed):
        runner = EpisodeRunner(manifest.state_spec, seed)
        for step in range(60):
            runner.step(step // 7 % 3)
        return get_emulator_state(runner.env)[1].tobytes()

    seed, first_seed = next(
        (seed, first_seed) for seed, first_seed in enumerate(equivalent_seeds) if seed != first_seed
    )
    assert (
        get_final_state(seed)
        == get_final_state(first_seed)
        != get_final_state(next(other for other in equivalent_seeds if other != first_seed))
    )


def test_interrupted_and_unstarted_episodes_are_not_finished():
    manifest = make_manifest("toy_envs:Rewarded-v0", **DQN_SETTINGS)
    policy = Policy.from_weights(manifest, export_weights(QNetwork(manifest.state_spec)))
    results = EpisodeEvaluator(manifest).run_episodes(policy, range(20), is_interrupted=lambda: True)
    assert len(results) == 20 and not any(result.is_finished for result in results)


@pytest.mark.parametrize(
    ("env_id", "action", "scores"),
    [("bowling", 0, [0] * 8), ("skiing", 1, []), ("toy_envs:ShortCliff-v0", 3, [-300] * 8)],
)
def test_a_stalled_episode_has_a_score_only_if_the_stall_has_zero_reward_or_is_short(
    make_run, make_selector, env_id, action, scores
):
    run = make_run(env_id, **DQN_SETTINGS, actor__validation_episodes=8)
    arrays = {name: 0 * array for name, array in export_weights(QNetwork(run.manifest.state_spec)).items()}
    arrays["advantage.bias"][action] = 1
    run_job(make_selector(run, truncate_on_stall=True).validate(Artifact("", make_header(1), arrays)))
    assert read_best_policy(run.store).header.validation == ValidationResult(scores=scores, stalled=8 - len(scores))


@pytest.mark.parametrize(("steps", "expected_version"), [(32_000, 2), (20, 1)])
def test_a_rarely_stalling_policy_outranks_a_bad_one_if_the_stall_ends_within_validation_steps(
    make_run, make_selector, steps, expected_version
):
    run = make_run(
        "toy_envs:Stalling-v0",
        **DQN_SETTINGS,
        view__frames=1,
        actor__validation_steps=steps,
        actor__validation_episodes=8,
        actor__stall_steps=10,
    )
    selector = make_selector(run, truncate_on_stall=True)
    for version, is_correct in (1, False), (2, True):
        run_job(
            selector.validate(
                Artifact("", make_header(version), make_button_weights(run.manifest, is_correct=is_correct))
            )
        )
    best = read_best_policy(run.store).header
    assert (best.version, best.validation.scores) == (
        expected_version,
        [-100] + [25] * 7 if expected_version == 2 else [0] * 8,
    )


@pytest.mark.parametrize(("steps", "episodes"), [(32_000, 32), (450, 16), (1, 8)])
def test_a_worse_policy_stops_validation_early_and_is_not_promoted(make_run, make_selector, steps, episodes):
    run = make_run(
        "toy_envs:Rewarded-v0",
        **DQN_SETTINGS,
        view__frames=1,
        actor__validation_steps=steps,
        actor__validation_episodes=32,
    )
    selector = make_selector(run)
    for version, is_correct in (1, False), (2, True), (3, False):
        run_job(
            selector.validate(
                Artifact("", make_header(version), make_button_weights(run.manifest, is_correct=is_correct))
            )
        )
    validated_headers = [
        PolicyHeader.model_validate_json(run.store.get(key)) for key in run.store.list_keys("validations")
    ]
    assert [header.validation.scores for header in validated_headers] == [[0] * episodes, [25] * episodes, [0] * 8]
    assert read_best_policy(run.store).header.version == 2
    assert read_best_policy(run.store).header.validation.record == 0


@pytest.mark.parametrize(
    ("candidate", "best", "is_complete", "is_better"),
    [
        (make_header(2, [9, 12]), make_header(1, [10] * 4), True, True),
        (make_header(2, [9, 12]), make_header(1, [10] * 4), False, False),
        (make_header(2, [11, 12]), make_header(1, [10] * 4), False, True),
        (make_header(2, [1, 1]), make_header(1, [10] * 3, stalled=1), False, True),
        (make_header(2, [99] * 3, stalled=1), make_header(1, [10] * 4), True, False),
        # The best's scores deviate by 1, so with two episodes each the standard error is 1.
        (make_header(2, [9, 9.2], labels=1), make_header(1, [9, 11]), True, True),
        (make_header(2, [9, 9.2], labels=0), make_header(1, [9, 11]), True, False),
        (make_header(2, [0, 17.8], labels=1), make_header(1, [9, 11]), True, False),
        (make_header(2, [9, 9.2], labels=1), make_header(1, [9, 11], record=10.5), True, False),
    ],
)
def test_compare_policies_ranks_the_candidate_as_better_or_worse(candidate, best, is_complete, is_better):
    assert compare_policies(candidate, best, is_complete=is_complete) == ("better" if is_better else "worse")


@pytest.mark.parametrize(
    ("candidate", "best", "is_complete"),
    [
        (make_header(2, [0] * 4), make_header(1, [0] * 4), True),
        (make_header(2, [0] * 2), make_header(1, [0] * 4), False),
        (make_header(2, [0.1 + 0.2]), make_header(1, [0.3]), True),
        (make_header(2, [9, 11]), make_header(1, [9, 11], record=10.5), True),
        (make_header(2, [-200], stalled=1), make_header(1, [-200], stalled=1), True),
    ],
)
def test_equal_scores_are_a_tie(candidate, best, is_complete):
    assert compare_policies(candidate, best, is_complete=is_complete) == "tie"


@pytest.mark.parametrize(
    ("scores", "seconds", "expected"),
    [([3, 11], 100, "similar"), ([3, 11], 10, "worse"), ([6, 8], 100, "worse")],
    ids=["slow", "fast", "slow, significantly worse"],
)
def test_a_slow_run_prefers_the_longer_trained_policy_unless_it_is_significantly_worse(scores, seconds, expected):
    # The means differ by 3. Two standard errors are 2 · √(16 / 2) = 5.7, or 2 · √(1 / 2) = 1.4.
    candidate = make_header(2, scores).model_copy(update={"updates": 10**6, "steps": 5000, "seconds": seconds})
    assert compare_policies(candidate, make_header(1, [10, 10]), is_complete=True) == expected


def validate_button_policies(selector, *correctness):
    for version, is_correct in enumerate(correctness, 1):
        run_job(
            selector.validate(
                Artifact("", make_header(version), make_button_weights(selector.manifest, is_correct=is_correct))
            )
        )
    return read_best_policy(selector.store).header.version


def test_without_reward_or_feedback_the_newest_policy_is_kept(make_run, make_selector):
    assert (
        validate_button_policies(
            make_selector(make_run("toy_envs:ZeroReward-v0", **DQN_SETTINGS, view__frames=1)), True, False, False
        )
        == 3
    )


def test_without_reward_the_newest_policy_that_follows_the_fnn_is_kept(make_run, make_selector):
    run = make_run(
        "toy_envs:ZeroReward-v0", **DQN_SETTINGS, view__frames=1, fnn__action_heads=1, fnn__learn_unsure=False
    )
    correct_weights = make_button_weights(run.manifest, is_correct=True)
    fnn = {
        name: correct_weights.get(name, 0 * array)
        for name, array in export_weights(FeedbackNetwork(run.manifest.state_spec, run.manifest.settings.fnn)).items()
    }
    fnn |= {"action_heads.weight": correct_weights["advantage.weight"], "has_labels": np.array([True, False])}
    ArtifactSeries(run.store, "fnn", FnnHeader).put(
        1, 1, FnnHeader(version=1, revision=1, action_labels=9, state_labels=0), fnn
    )
    assert validate_button_policies(make_selector(run), False, True, True, False) == 3


def test_few_distinct_observations_are_not_a_stall_by_default(make_run, make_selector):
    run = make_run("faulty_envs:ConstantObservation-v0", **DQN_SETTINGS, actor__validation_episodes=2)
    arrays = export_weights(QNetwork(run.manifest.state_spec))
    run_job(make_selector(run).validate(Artifact("", make_header(1), arrays)))
    assert read_best_policy(run.store).header.validation.scores == [300, 300]


def test_only_the_lease_holder_writes_the_best_policy(run_location, make_run, make_selector):
    run = make_run("toy_envs:Rewarded-v0", **DQN_SETTINGS, view__frames=1)
    holder, standby = make_selector(run), make_selector(run)
    assert validate_button_policies(holder, False) == 1
    assert validate_button_policies(standby, True, True) == 1
    holder.close()
    wait_until(lambda: standby.lease.is_holder)
    assert validate_button_policies(standby, True, True) == 2


def test_a_validation_that_overlapped_another_holders_promotion_is_discarded(make_run, make_selector):
    run = make_run("toy_envs:Rewarded-v0", **DQN_SETTINGS, view__frames=1)
    holder, standby = make_selector(run), make_selector(run)
    next(
        slow_validation := standby.validate(
            Artifact("", make_header(9), make_button_weights(run.manifest, is_correct=False))
        )
    )
    validate_button_policies(holder, True)
    holder.close()
    wait_until(lambda: standby.lease.is_holder)
    run_job(slow_validation)
    assert read_best_policy(run.store).header.version == 1


def test_a_best_policy_stored_under_a_learners_epoch_can_be_replaced(make_run, make_selector):
    run = make_run("toy_envs:Rewarded-v0", **DQN_SETTINGS, view__frames=1)
    ArtifactSeries(run.store, "best", PolicyHeader).put(
        7, 500, make_header(500, [0] * 8), make_button_weights(run.manifest, is_correct=False)
    )
    assert validate_button_policies(make_selector(run), True) == 1


def test_atari_validation_shares_no_start_with_evaluation(make_run, make_selector):
    run = make_run("skiing", **DQN_SETTINGS)
    selector, policy = (
        make_selector(run),
        Policy.from_weights(run.manifest, export_weights(QNetwork(run.manifest.state_spec))),
    )

    def get_start_frames(episode_evaluator, seeds):
        frames = set()
        for seed in seeds:
            episode_evaluator.run_episodes(
                policy,
                [seed],
                max_steps=1,
                on_step=lambda runner, _: (
                    runner.step_count or frames.add(runner.env.unwrapped.ale.getEpisodeFrameNumber())
                ),
            )
        return frames

    assert get_start_frames(selector.episode_evaluator, selector.seeds) <= set(range(31, 61))
    assert get_start_frames(EpisodeEvaluator(run.manifest), range(30)) <= set(range(1, 31))


def test_partial_scores_of_interrupted_episodes_can_outrank_a_bad_policy(make_run, make_selector):
    run = make_run("toy_envs:Rewarded-v0", **DQN_SETTINGS, view__frames=1)
    selector, step_counter = make_selector(run), count()
    validate_button_policies(selector, False)
    candidate = Artifact("", make_header(2), make_button_weights(run.manifest, is_correct=True))
    run_job(selector.validate(candidate, lambda: next(step_counter) >= 9, accept_partial=True))
    assert read_best_policy(run.store).header.validation.scores == [10] * 8


@pytest.mark.parametrize(
    ("scores", "changes", "expected"),
    [
        ([9, 9.2], {"updates": 1}, "similar"),
        ([8, 8.2], {"updates": 1}, "worse"),
        ([9, 9.2], {"updates": 1, "trust": 0.4}, "worse"),
    ],
)
def test_a_policy_that_was_trained_for_longer_may_be_one_standard_error_lower(scores, changes, expected):
    candidate = make_header(2, scores).model_copy(update=changes)
    assert compare_policies(candidate, make_header(1, [9, 11]), is_complete=True) == expected


@pytest.mark.parametrize(("score", "expected"), [(8.1, False), (7.9, True)])
def test_validation_stops_early_only_two_standard_errors_below_the_best(score, expected):
    assert is_clearly_worse(make_header(2, [score] * 2), make_header(1, [9, 11])) == expected


def test_a_validation_that_should_finish_is_complete_after_one_batch(make_run, make_selector):
    run = make_run("toy_envs:Rewarded-v0", **DQN_SETTINGS, view__frames=1)
    candidate = Artifact("", make_header(1), make_button_weights(run.manifest, is_correct=True))
    run_job(make_selector(run).validate(candidate, should_finish=lambda: True))
    assert read_best_policy(run.store).header.validation.scores == [25] * 8

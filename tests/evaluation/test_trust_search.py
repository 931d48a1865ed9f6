from types import SimpleNamespace

import pytest

from advised_agents import build_constant_q_network, build_target_fnn
from freshrl.agents.advice import SELECTED_LEVEL_KEY, join_policy_weights
from freshrl.agents.trust import TOP_LEVEL, TRUST_LEVELS
from freshrl.contracts.artifacts import PolicyHeader
from freshrl.evaluation.jobs import run_job
from freshrl.evaluation.trust_search import TrustSearch
from freshrl.inference.policy import Policy
from freshrl.networks.weights import export_weights
from freshrl.storage.artifacts import Artifact, read_best_policy
from in_process_run import make_manifest

MANIFEST = make_manifest(learner__dueling=False)


def make_policy(level, label_count, action_offset=0):
    """Its environment value prefers action 0. Without labels it has no FNN."""
    network = build_constant_q_network(MANIFEST, [1, 0, 0])
    network.mixer.selected_level.fill_(level)
    fnn_weights = export_weights(build_target_fnn(MANIFEST, action_offset=action_offset)) if label_count else {}
    header = PolicyHeader(
        epoch=1, version=1, steps=0, updates=0, labels=label_count, fnn_version=label_count, trust=TRUST_LEVELS[level]
    )
    return Artifact("", header, join_policy_weights(export_weights(network), fnn_weights))


@pytest.mark.parametrize(
    ("own_level", "label_counts", "expected_levels"),
    [
        (1, [5, 5, 5, 9, 9], [TOP_LEVEL, 2, 0, TOP_LEVEL, 0]),
        (0, [5, 5, 5], [TOP_LEVEL, 1, 1]),
        (TOP_LEVEL, [5, 5, 9], [TOP_LEVEL - 1] * 3),
        (1, [0], []),
    ],
)
def test_a_new_fnn_is_validated_at_the_top_level_and_then_at_adjacent_levels(own_level, label_counts, expected_levels):
    levels = []

    def record_level(candidate, is_interrupted):
        levels.append(int(candidate.arrays[SELECTED_LEVEL_KEY]))
        assert (candidate.header.trust, candidate.header.searched) == (TRUST_LEVELS[levels[-1]], True)
        yield

    search = TrustSearch(SimpleNamespace(validate=record_level))
    for label_count in label_counts:
        run_job(search.validate_other_level(policy := make_policy(own_level, label_count), lambda: False))
        assert policy.arrays[SELECTED_LEVEL_KEY] == own_level
    assert levels == expected_levels


@pytest.mark.parametrize(("action_offset", "expected_level"), [(0, TOP_LEVEL), (1, 0)])
def test_the_other_level_is_promoted_only_if_it_scores_higher(make_run, make_selector, action_offset, expected_level):
    run = make_run(learner__dueling=False, actor__validation_episodes=8)
    selector, policy = make_selector(run), make_policy(0, 5, action_offset)
    run_job(selector.validate(policy))
    run_job(TrustSearch(selector).validate_other_level(policy, lambda: False))
    assert Policy.load(run.manifest, run.store).trust_level == expected_level
    assert read_best_policy(run.store).header.trust == TRUST_LEVELS[expected_level]


def test_while_the_learner_improves_only_a_new_fnn_is_validated():
    levels = []

    def record_level(candidate, is_interrupted):
        levels.append(int(candidate.arrays[SELECTED_LEVEL_KEY]))
        yield

    search = TrustSearch(SimpleNamespace(validate=record_level))
    for _ in range(3):
        run_job(search.validate_other_level(make_policy(1, 5), lambda: False, has_improved=True))
    assert levels == [TOP_LEVEL]

import numpy as np
import pytest

from advised_agents import build_constant_q_network, build_target_fnn
from freshrl.agents.advice import join_policy_weights
from freshrl.agents.dqn import QNetwork
from freshrl.agents.trust import TOP_LEVEL
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader
from freshrl.evaluation.episodes import EpisodeEvaluator
from freshrl.evaluation.jobs import run_job
from freshrl.evaluation.parameter_search import ParameterNoiseSearch, find_noise_scale
from freshrl.inference.policy import Policy
from freshrl.networks.weights import export_weights
from freshrl.storage.artifacts import Artifact, ArtifactSeries, read_best_policy, read_validations
from in_process_run import DQN_SETTINGS


@pytest.mark.parametrize(("state_count", "expected_scale"), [(1, 0.5), (2, 3), (3, 3)])
def test_noise_is_scaled_to_change_state_count_actions(state_count, expected_scale):
    # The first state's action gap of 1 closes at the rate 2, the second's 3 at the rate 1, and the third's never does.
    advantages, noise = np.array([[1.0, 0], [0, 3], [2, 0]]), np.array([[0.0, 2], [1, 0], [1, 0]])
    assert find_noise_scale(advantages, noise, state_count) == pytest.approx(1.01 * expected_scale)


def test_search_improves_a_policy_on_the_env_score_alone_and_never_promotes_a_worse_one(make_run, make_selector, rng):
    run = make_run(
        "toy_envs:Rewarded-v0", **DQN_SETTINGS, view__frames=1, view__past_actions=0, actor__validation_episodes=8
    )
    episode_evaluator, store = EpisodeEvaluator(run.manifest), run.store

    def make_header(version):
        return PolicyHeader(epoch=1, version=version, steps=0, updates=0)

    def get_held_out_score():
        return np.mean(
            [result.score for result in episode_evaluator.run_episodes(Policy.load(run.manifest, store), range(16))]
        )

    selector = make_selector(run)
    run_job(selector.validate(Artifact("", make_header(1), export_weights(QNetwork(run.manifest.state_spec)))))
    initial_score, search = get_held_out_score(), ParameterNoiseSearch(selector, rng)
    for version in range(2, 40):
        run_job(search.run_generation(make_header(1000 + version), lambda: False))
    scores = [policy.score for policy in read_validations(store, store.list_keys("validations"))]
    assert scores == sorted(set(scores)) and read_best_policy(store).header.searched
    assert get_held_out_score() > initial_score + 2
    assert read_best_policy(store).header.version < 1000  # the evaluator's own counter, not the learner's


def make_advised_weights(manifest, level, action_offset):
    network = build_constant_q_network(manifest, [0, 0, 0])
    network.mixer.selected_level.fill_(level)
    fnn = build_target_fnn(manifest, action_offset=action_offset)
    return join_policy_weights(export_weights(network), export_weights(fnn))


@pytest.mark.parametrize(("level", "is_searchable"), [(TOP_LEVEL, True), (1, False)])
def test_search_improves_the_advice_of_a_policy_that_relies_on_it(make_run, make_selector, rng, level, is_searchable):
    run = make_run("toy_envs:Rewarded-v0", learner__dueling=False, actor__validation_episodes=8)
    selector, header = make_selector(run), PolicyHeader(epoch=1, version=1, steps=0, updates=0)
    weights = make_advised_weights(run.manifest, level, action_offset=1)
    run_job(selector.validate(Artifact("", header, weights)))
    initial_score, search = read_best_policy(run.store).header.score, ParameterNoiseSearch(selector, rng)
    assert {run_job(search.run_generation(header, lambda: False)) for _ in range(10)} == {is_searchable}
    best = read_best_policy(run.store)
    assert (best.header.score > initial_score + 2) == is_searchable
    changed_names = [name for name, array in weights.items() if (array != best.arrays[name]).any()]
    assert changed_names == ["fnn/action_heads.weight"] * is_searchable


@pytest.mark.parametrize(("fnn_version", "expected_offset"), [(2, 0), (1, 1)])
def test_learner_and_actor_adopt_a_searched_fnn_unless_it_is_stale(make_run, monkeypatch, fnn_version, expected_offset):
    monkeypatch.setattr("freshrl.learner.service.CHECKPOINT_SECONDS", 0)
    run = make_run(learner__dueling=False)
    trained_weights, expected_weights = (
        export_weights(build_target_fnn(run.manifest, action_offset=offset)) for offset in (1, expected_offset)
    )
    fnn_header = FnnHeader(version=2, revision=1, action_labels=5, state_labels=0)
    ArtifactSeries(run.store, "fnn", FnnHeader).put(1, 2, fnn_header, trained_weights)
    header = PolicyHeader(epoch=1, version=1, steps=0, updates=0, labels=5, fnn_version=fnn_version, searched=True)
    ArtifactSeries(run.store, "best", PolicyHeader).put(1, 1, header, make_advised_weights(run.manifest, TOP_LEVEL, 0))

    run.step_services(run.learner, run.actor, until=lambda: run.learner.trainer.update_count)
    run.learner.close()
    run.actor.step()
    published = ArtifactSeries(run.store, "policy", PolicyHeader).read_latest()
    name = "action_heads.weight"
    np.testing.assert_array_equal(published.arrays[f"fnn/{name}"], expected_weights[name])
    np.testing.assert_array_equal(export_weights(run.actor.behavior_policy.fnn)[name], expected_weights[name])

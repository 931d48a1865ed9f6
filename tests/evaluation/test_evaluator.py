from unittest import mock

import pytest

from credit_grants import grant_rollouts
from freshrl.actor.service import ActorService
from freshrl.evaluation.evaluator import Evaluator
from freshrl.evaluation.parameter_search import ParameterNoiseSearch
from freshrl.storage.artifacts import read_best_policy


class FakeClock:
    seconds = 0.0

    def __call__(self):
        return self.seconds


@pytest.fixture
def run_state(make_run, make_selector):
    """A run whose actor has seen the initial policy, and then receives a trained one."""
    run, clock = make_run("toy_envs:ZeroReward-v0", actor__validation_episodes=3), FakeClock()
    actor = ActorService(run.create_service_context(), run.rng, evaluator=Evaluator(make_selector(run), run.rng, clock))
    run.learner.close()
    actor.step()
    run.learner.trainer.update_count = 1
    run.learner.close()
    return run, actor, clock


def test_a_new_policy_is_validated_on_the_environments_score_once_the_interval_has_passed(run_state):
    run, actor, clock = run_state
    assert not actor.step()
    clock.seconds = 20
    best = run.step_services(actor, until=lambda: read_best_policy(run.store))
    assert best.header.validation.scores == [0, 0, 0]


def test_an_actor_collects_chunks_during_a_validation(run_state, monkeypatch):
    run, actor, clock = run_state
    monkeypatch.setattr("freshrl.actor.service.MIN_EVALUATOR_SECONDS", 0)
    clock.seconds = 20
    assert actor.step() and not read_best_policy(run.store)
    grant_rollouts(run, actor)
    run.step_services(actor, until=lambda: read_best_policy(run.store))
    assert run.store.list_keys("chunks")
    assert read_best_policy(run.store).header.validation.scores == [0, 0, 0]


@pytest.mark.parametrize(("chunk_seconds", "has_searched"), [(4, True), (1e-9, False)])
def test_parameter_search_is_suspended_in_a_slow_environment(
    make_run, make_selector, monkeypatch, chunk_seconds, has_searched
):
    run_generation = mock.Mock(side_effect=lambda *_: iter(()))
    monkeypatch.setattr(ParameterNoiseSearch, "run_generation", run_generation)
    settings = {"actor__validation_episodes": 3, "actor__envs": 4, "actor__chunk_seconds": chunk_seconds}
    run, clock = make_run("toy_envs:ZeroReward-v0", actor__search=True, **settings), FakeClock()
    actor = ActorService(run.create_service_context(), run.rng, evaluator=Evaluator(make_selector(run), run.rng, clock))
    for update_count in range(4):
        run.learner.trainer.update_count, clock.seconds = update_count, 20 * update_count
        run.learner.close()
        grant_rollouts(run, actor)
        while actor.step():
            pass
    assert len(run.store.list_keys("validations")) == 3
    assert run_generation.called == has_searched

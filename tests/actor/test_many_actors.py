from dataclasses import replace
from itertools import count

from counting_store import CountingStore
from freshrl.actor.service import ActorService
from freshrl.contracts.messages import ActorHeartbeat
from freshrl.evaluation.evaluator import Evaluator
from freshrl.evaluation.model_selection import ModelSelector
from freshrl.learner.service import LearnerService

CHUNK_STEPS, CHUNK_COUNT = 128, 60


def test_with_100_actors_the_learner_uses_their_steps_and_few_fetch_weights(make_run, monkeypatch):
    monkeypatch.setattr("freshrl.learner.rate_limiter.MAX_LEAD_STEPS", 4 * CHUNK_STEPS)
    run = make_run(learner__batch=16, learner__samples_per_step=0.25, learner__algorithm="dqn")
    stores, ticks = [CountingStore(run.store) for _ in range(100)], count()
    contexts = [replace(run.create_service_context(), store=store) for store in stores]
    actors = [ActorService(context, run.rng, clock=lambda: 0) for context in contexts]
    # Each reading takes 20 ms, so one `step` of the learner trains on about one chunk.
    learner = LearnerService(run.create_service_context(), run.run_stats, 1, run.rng, clock=lambda: next(ticks) / 50)
    chunk_count = 0
    while chunk_count < CHUNK_COUNT:
        chunk_count += sum(actor.step() for actor in actors)
        learner.step()
    assert learner.trainer.trained_steps >= 0.9 * chunk_count * CHUNK_STEPS
    while learner.step():
        pass
    assert learner.trainer.trained_steps == chunk_count * CHUNK_STEPS
    totals = [store.get_totals() for store in stores]
    assert sum(total["requests"] > 0 for total in totals) <= 10
    assert 0 < sum(total["policy"] for total in totals) <= chunk_count


def test_only_the_leader_sends_heartbeats_and_fetches_weights_for_evaluation(make_run):
    run = make_run()
    run.learner.close()
    leader_selector, follower_selector = (ModelSelector(run.manifest, run.store, run.database) for _ in range(2))
    for selector, is_leader in (follower_selector, False), (leader_selector, True):
        store = CountingStore(run.store)
        context = replace(run.create_service_context(), store=store)
        ActorService(context, run.rng, evaluator=Evaluator(selector, run.rng)).step()
        selector.close()
        assert bool(run.bus_client.poll_broadcast(ActorHeartbeat)) == bool(store.get_totals()) == is_leader

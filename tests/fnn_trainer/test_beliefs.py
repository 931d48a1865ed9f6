"""The beliefs that the FNN trainer stores for the label browser."""

import pytest

from freshrl.contracts.label_browser_api import LabelQuery
from freshrl.fnn_trainer import belief_publisher
from freshrl.fnn_trainer.service import FnnTrainerService
from freshrl.labeling.play_labels import PlayLabel
from labeled_clips import CONTINUOUS_ENV, DISCRETE_ENV, lease_new_clip, register_play
from labeling.manual_clock import ManualClock

TARGET_0_THEN_1 = [(0, 1), (4, 5)]
SETTINGS = {"crowd__overlap": 1, "fnn__first_labels": 1, "fnn__consolidation_updates": 0}


def submit_answers(run, labeler, answers, segments=()):
    clip_id = lease_new_clip(run, labeler, segments)
    for step, kind, verdict in answers:
        run.submit_answer(labeler, clip_id, step, kind, verdict)
    run.task_queue.finish_task(labeler, clip_id)


def read_beliefs(run, labeler):
    search = run.context.label_search
    label_ids = search.find_label_ids(LabelQuery(labeler=labeler.id, order="newest"))
    return [label.belief for label in search.get_reports(label_ids[::-1])]


@pytest.mark.parametrize("env_id", [DISCRETE_ENV, CONTINUOUS_ENV])
def test_fnn_disagrees_with_the_minority_on_each_type(make_run, env_id):
    run = make_run(env_id, **SETTINGS)
    majority, minority = run.create_labeler("majority"), run.create_labeler("minority")
    for _ in range(8):
        submit_answers(run, majority, [(0, "action", "good"), (0, "state", "good"), (1, "state", "bad")])
        submit_answers(run, majority, [(0, "comparison", "first")], TARGET_0_THEN_1)
    register_play(run, majority, labels=[PlayLabel("demonstration", 0, 0)])
    submit_answers(run, minority, [(0, "action", "bad"), (1, "state", "good"), (2, "state", "unsure")])
    submit_answers(run, minority, [(0, "comparison", "second")], TARGET_0_THEN_1)
    register_play(run, minority, labels=[PlayLabel("takeover", 0)])
    run.get_published_labels()
    run.trainer.step()
    assert min(read_beliefs(run, majority)) > 0.5
    action, state, unsure, comparison, takeover = read_beliefs(run, minority)
    assert max(action, state, comparison, takeover) < 0.5 and unsure is None


def test_each_update_is_bounded_and_continues_after_a_restart(make_run, monkeypatch):
    monkeypatch.setattr(belief_publisher, "MAX_EVALUATED_ROWS", 4)
    run, clock = make_run(**SETTINGS), ManualClock()
    labeler = run.create_labeler("ann")
    submit_answers(run, labeler, [(step, "state", "good") for step in range(10)])
    run.get_published_labels()

    def count_beliefs_after_step(trainer, elapsed_seconds=0):
        clock.advance(elapsed_seconds)
        trainer.step()
        return sum(belief is not None for belief in read_beliefs(run, labeler))

    trainer, interval = FnnTrainerService(run.create_service_context(), 1, run.rng, clock=clock), 21
    assert [count_beliefs_after_step(trainer, seconds) for seconds in (0, 1, interval)] == [4, 4, 8]
    trainer = FnnTrainerService(run.create_service_context(), 2, run.rng, clock=clock)
    assert count_beliefs_after_step(trainer) == 10
    keys = run.store.list_keys("beliefs")
    count_beliefs_after_step(trainer, interval)
    assert run.store.list_keys("beliefs") == keys

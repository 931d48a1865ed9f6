"""Selection of gold questions, and grading on gold tasks."""

import random
from math import log

import pytest

from freshrl.labeling.errors import RequestError
from freshrl.labeling.quality.gold import QUALIFY_THRESHOLD, screen_answers
from freshrl.labeling.tables import answers
from labeling.simulated_labelers import ONE_QUESTION, get_labeler_report, get_wrong_verdict, label_tasks


def create_gold_clips(run, count=60):
    """Return the ids of the clips that the owner labeled, of which `count` become gold."""
    run.enqueue_placeholder_clips(count + 60, ONE_QUESTION)
    clip_ids = label_tasks(run, run.create_labeler())
    assert run.moderation.make_gold(count) == count
    return set(clip_ids)


def test_screening_statistic_is_the_clamped_log_odds_of_guessing():
    correct, incorrect = log(0.5 / 0.8), log(0.5 / 0.2)
    assert screen_answers([True, False, None], 0.8).guessing_log_odds == pytest.approx(1.5 * (correct + incorrect))
    assert screen_answers([True] * 50 + [False], 0.8) == (pytest.approx(QUALIFY_THRESHOLD + incorrect), True, False)
    assert [screen_answers([False] * count, 0.8).has_failed for count in (5, 6)] == [False, True]


@pytest.mark.parametrize(("accuracy", "min_rate", "max_rate"), [(0.9, 0, 0.01), (0.5, 0.95, 1)])
def test_screening_separates_accurate_labelers_from_guessing(accuracy, min_rate, max_rate):
    rng = random.Random(0)
    trials = ([rng.random() < accuracy for _ in range(60)] for _ in range(400))
    failure_rate = (
        sum(any(screen_answers(results[:length], 0.85).has_failed for length in range(61)) for results in trials) / 400
    )
    assert min_rate <= failure_rate <= max_rate


def test_gold_is_balanced_and_requires_both_verdicts(run_location, make_run):
    run = make_run()
    run.enqueue_placeholder_clips(40, ONE_QUESTION)
    label_tasks(run, run.create_labeler(), lambda _: "good", max_tasks=25)
    with pytest.raises(RequestError, match="half of them good"):
        run.moderation.make_gold(100)
    label_tasks(run, run.create_labeler(), lambda _: "bad")
    assert [run.moderation.make_gold(count) for count in (100, 21, 0)] == [30, 20, 0]


def test_gold_includes_states_and_actions(make_run):
    run = make_run()
    run.enqueue_placeholder_clips(100)
    label_tasks(run, run.create_labeler())
    run.moderation.make_gold(60)
    with run.database.read() as connection:
        assert {row.kind for row in connection.execute(answers.select().filter_by(gold=True))} == {"action", "state"}


def test_new_labeler_qualifies_and_then_gets_occasional_gold_tasks(run_location, make_run):
    run = make_run(crowd__gold_share=0.2, crowd__overlap=1)
    gold, reliable = create_gold_clips(run), run.create_labeler("reliable")
    run.enqueue_placeholder_clips(120, ONE_QUESTION)
    clip_ids = label_tasks(run, reliable)
    assert set(clip_ids[:8]) <= gold and len(set(clip_ids)) == len(clip_ids)
    assert 5 < len(gold & set(clip_ids[8:])) < 52
    labeler_report = get_labeler_report(run, "reliable")
    assert (labeler_report.standing, labeler_report.labels, labeler_report.gold_right) == (
        "active",
        len(clip_ids),
        len(gold & set(clip_ids)),
    )
    assert len(run.get_published_labels()) == len(gold) + 120  # answers to gold tasks are not published


def test_failed_labelers_labels_are_excluded_until_resume(run_location, make_run):
    run = make_run(crowd__gold_share=0.5, crowd__overlap=1)
    gold, degrading = create_gold_clips(run), run.create_labeler("degrading")
    run.enqueue_placeholder_clips(150, ONE_QUESTION)
    label_tasks(run, degrading, max_tasks=40)
    label_tasks(run, degrading, get_wrong_verdict)
    assert (
        get_labeler_report(run, "degrading").standing == "failed"
        and run.task_queue.get_queue_depth(for_teacher=False).question_count
    )

    def get_weights():
        return {label.weight for label in run.get_published_labels() if label.clip not in gold}

    assert get_weights() == {0}
    run.moderation.resume_labeler(degrading.id)
    assert get_weights() == {1}
    assert label_tasks(run, degrading, max_tasks=3) and get_labeler_report(run, "degrading").standing == "qualifying"


@pytest.mark.parametrize("verdict", ["unsure", None])
def test_skipping_every_gold_question_fails(make_run, verdict):
    run = make_run()
    create_gold_clips(run)
    run.enqueue_placeholder_clips(5, ONE_QUESTION)
    assert len(label_tasks(run, run.create_labeler("idle"), lambda _: verdict)) == 15
    assert get_labeler_report(run, "idle").standing == "failed"

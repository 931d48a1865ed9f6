"""Labeler weights from the Dawid-Skene estimate."""

from freshrl.labeling.quality.weights import UPDATE_INTERVAL_SECONDS, LabelerWeightUpdater
from labeling.manual_clock import ManualClock
from labeling.simulated_labelers import (
    ONE_QUESTION,
    create_available_labelers,
    get_labeler_report,
    get_true_verdict,
    get_wrong_verdict,
    label_tasks,
)


def test_unreliable_labeler_gets_a_lower_weight(run_location, make_run):
    run = make_run(crowd__overlap=4, crowd__max_overlap=4)
    *reliable, unreliable = create_available_labelers(run, "a", "b", "c", "unreliable")
    run.enqueue_placeholder_clips(60, ONE_QUESTION)
    for labeler in reliable:
        label_tasks(run, labeler)
    label_tasks(
        run, unreliable, lambda clip: get_wrong_verdict(clip) if clip[1] in "01234567" else get_true_verdict(clip)
    )
    LabelerWeightUpdater(run.database, run.manifest.run).update_weights()
    reliable_report, unreliable_report = get_labeler_report(run, "a"), get_labeler_report(run, "unreliable")
    assert reliable_report.weight == 1 and reliable_report.reliability > 0.95
    assert unreliable_report.weight < 0.6 and unreliable_report.agreement < reliable_report.agreement
    assert sorted({label.weight for label in run.get_published_labels()}) == [unreliable_report.weight, 1]


def test_ban_restores_the_weight_of_contradicted_labelers(make_run):
    run = make_run(crowd__overlap=3)
    honest, *adversaries = create_available_labelers(run, "honest", "a", "b")
    run.enqueue_placeholder_clips(40, ONE_QUESTION)
    label_tasks(run, honest)
    for adversary in adversaries:
        label_tasks(run, adversary, get_wrong_verdict)
    run.get_published_labels()
    clock = ManualClock()
    updater = LabelerWeightUpdater(run.database, run.manifest.run, clock)
    updater.update_weights_if_due()
    assert get_labeler_report(run, "honest").weight == 0
    for adversary in adversaries:
        run.moderation.ban_labeler(adversary.id)
    clock.advance(UPDATE_INTERVAL_SECONDS + 1)
    updater.update_weights_if_due()
    assert get_labeler_report(run, "honest").weight == 1

"""Gold, overlap and labeler weights on comparisons, and the effect of the owner's edits on weights."""

import pytest

from freshrl.contracts.label_browser_api import LabelQuery, LabelValue
from freshrl.labeling.label_browser.editing import edit_label
from freshrl.labeling.quality.weights import LabelerWeightUpdater
from labeling.simulated_labelers import create_available_labelers, get_labeler_report, get_true_verdict, label_tasks

COMPARISON = [(0, "comparison")]


def get_true_preference(clip_id):
    return "first" if get_true_verdict(clip_id) == "good" else "second"


def get_wrong_preference(clip_id):
    return "second" if get_true_verdict(clip_id) == "good" else "first"


def test_gold_comparisons_qualify_and_fail_labelers(make_run):
    run = make_run(crowd__overlap=1)
    run.enqueue_placeholder_clips(40, COMPARISON)
    label_tasks(run, run.create_labeler(), get_true_preference)
    assert run.moderation.make_gold(40) >= 20
    strategies = {"careful": get_true_preference, "wrong": get_wrong_preference, "indifferent": lambda _: "equal"}
    for name, get_verdict in strategies.items():
        label_tasks(run, run.create_labeler(name), get_verdict)
    assert [get_labeler_report(run, name).standing for name in strategies] == ["active", "failed", "failed"]
    assert get_labeler_report(run, "indifferent").gold_asked > get_labeler_report(run, "wrong").gold_asked


def test_disagreement_on_comparisons_gets_a_third_opinion_and_lowers_the_weight(make_run):
    run = make_run(crowd__overlap=2, crowd__max_overlap=3)
    first, wrong, third = create_available_labelers(run, "first", "wrong", "third")
    run.enqueue_placeholder_clips(20, COMPARISON)
    label_tasks(run, first, get_true_preference)
    label_tasks(run, wrong, get_wrong_preference)
    assert len(label_tasks(run, third, get_true_preference)) == 20
    updater = LabelerWeightUpdater(run.database, run.manifest.run)
    updater.update_weights()
    assert [get_labeler_report(run, name).weight for name in ("first", "wrong")] == [1, 0]

    reliability, search = get_labeler_report(run, "wrong").reliability, run.context.label_search
    for label in search.get_reports(search.find_label_ids(LabelQuery(labeler=wrong.id, kind="comparison"))):
        correction = LabelValue(answer={"verdict": "first" if label.answer.verdict == "second" else "second"})
        edit_label(run.database, run.manifest, label.id, correction)
    updater.update_weights()
    assert get_labeler_report(run, "wrong").reliability == pytest.approx(reliability)

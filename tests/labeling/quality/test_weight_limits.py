"""The training weight of labelers who have not qualified, or have failed."""

import pytest

from freshrl.contracts import object_keys
from freshrl.contracts.labels import LabelRevision
from freshrl.labeling.label_files.exporter import export_labels
from freshrl.labeling.label_files.importer import import_labels
from freshrl.labeling.quality.weights import LabelerWeightUpdater
from freshrl.labeling.tables import labelers
from labeling.simulated_labelers import (
    ONE_QUESTION,
    create_available_labelers,
    get_labeler_report,
    get_true_verdict,
    label_tasks,
)


def label_owner_clips(run):
    """Ten good and ten bad questions, on four clips: the minimum for gold."""
    owner = run.create_labeler()
    run.enqueue_placeholder_clips(4, [(0, "action"), (1, "action"), (2, "action"), (0, "state"), (1, "state")])
    for verdict in "good", "bad", "good", "bad":
        label_tasks(run, owner, lambda _, verdict=verdict: verdict, max_tasks=1)
    return {label.clip: label.verdict for label in run.get_published_labels()}


def exhaust_gold(run):
    """A labeler answers half of the gold tasks correctly and half "unsure", then labels three other clips."""
    gold = label_owner_clips(run)
    run.moderation.make_gold(20)
    labeler = run.create_labeler("unqualified")
    for get_verdict in gold.get, lambda _: "unsure", gold.get, lambda _: "unsure":
        label_tasks(run, labeler, get_verdict, max_tasks=1)
    clip_ids = run.enqueue_placeholder_clips(3, ONE_QUESTION)
    assert label_tasks(run, labeler) == clip_ids
    assert get_labeler_report(run, "unqualified").standing == "qualifying"
    return labeler, clip_ids


def get_weights(run, clip_ids):
    return {label.weight for label in run.get_published_labels() if label.clip in clip_ids}


def test_unqualified_labeler_trains_at_the_reported_limit(run_location, make_run):
    run = make_run()
    _, clip_ids = exhaust_gold(run)
    assert get_labeler_report(run, "unqualified").weight == 0.25
    assert get_weights(run, clip_ids) == {0.25}


def test_qualifying_gives_earlier_labels_full_weight(run_location, make_run):
    run = make_run()
    gold, labeler, clip_ids = (
        label_owner_clips(run),
        run.create_labeler("early"),
        run.enqueue_placeholder_clips(3, ONE_QUESTION),
    )
    label_tasks(run, labeler)
    assert get_weights(run, clip_ids) == {1}
    run.moderation.make_gold(20)
    assert get_labeler_report(run, "early").weight == 0.25 and get_weights(run, clip_ids) == {0.25}
    label_tasks(run, labeler, gold.get)
    assert (get_labeler_report(run, "early").standing, get_labeler_report(run, "early").weight) == ("active", 1)
    assert get_weights(run, clip_ids) == {1}


def test_removing_gold_restores_full_weight(make_run):
    run = make_run()
    _, clip_ids = exhaust_gold(run)
    assert get_weights(run, clip_ids) == {0.25}
    run.moderation.make_gold(0)
    assert get_labeler_report(run, "unqualified").weight == 1 and get_weights(run, clip_ids) == {1}


@pytest.mark.parametrize("actions", ["pause", "pause resume", "ban resume"])
def test_moderation_does_not_remove_the_limit(make_run, actions):
    run = make_run()
    labeler, clip_ids = exhaust_gold(run)
    for action in actions.split():
        run.moderation.apply_action(labeler.id, action)
        run.get_published_labels()
    assert get_weights(run, clip_ids) == {get_labeler_report(run, "unqualified").weight} == {0.25}


def test_paused_qualified_labeler_keeps_full_weight(make_run):
    run = make_run()
    gold, labeler = label_owner_clips(run), run.create_labeler("qualified")
    run.moderation.make_gold(20)
    label_tasks(run, labeler, gold.get)
    clip_ids = run.enqueue_placeholder_clips(3, ONE_QUESTION)
    label_tasks(run, labeler)
    run.moderation.pause_labeler(labeler.id)
    assert get_weights(run, clip_ids) == {1}


def test_resumed_labeler_is_limited_after_labeling_unqualified(make_run):
    run = make_run(crowd__gold_share=1)
    gold, labeler = label_owner_clips(run), run.create_labeler("resumed")
    run.moderation.make_gold(20)
    label_tasks(run, labeler, gold.get)
    run.moderation.ban_labeler(labeler.id)
    run.moderation.resume_labeler(labeler.id)
    clip_ids = run.enqueue_placeholder_clips(3, ONE_QUESTION)
    label_tasks(run, labeler)
    assert get_weights(run, clip_ids) == {get_labeler_report(run, "resumed").weight} == {0.25}


def test_agreement_with_others_does_not_remove_the_limit(run_location, make_run):
    run = make_run(crowd__overlap=2)
    label_owner_clips(run)
    first, second = create_available_labelers(run, "first", "second")
    clip_ids = run.enqueue_placeholder_clips(20, ONE_QUESTION)
    assert label_tasks(run, first) == label_tasks(run, second) == clip_ids
    run.moderation.make_gold(20)
    LabelerWeightUpdater(run.database, run.manifest.run).update_weights()
    assert get_labeler_report(run, "first").reliability > 0.9
    assert get_weights(run, clip_ids) == {get_labeler_report(run, "first").weight} == {0.25}


def test_stored_run_gets_the_limit_on_startup(make_run):
    run = make_run()
    _, clip_ids = exhaust_gold(run)
    with run.database.write() as connection:
        connection.execute(labelers.update().values(weight=1))
    assert get_weights(run, clip_ids) == {get_labeler_report(run, "unqualified").weight} == {0.25}


def test_imported_labeler_is_limited_only_in_a_run_with_gold(make_run, tmp_path):
    run = make_run()
    label_owner_clips(run)
    [clip_id], path = run.enqueue_placeholder_clips(1, ONE_QUESTION), tmp_path / "labels.csv"
    path.write_text(f"task,worker,label\n{clip_id}:1:action,outsider,good\n")
    import_labels(*run.location.open(), path)
    assert get_weights(run, [clip_id]) == {1}
    run.moderation.make_gold(20)
    export_labels(*run.location.open(), path)
    assert get_weights(run, [clip_id]) == {0.25} and ",0.25" in path.read_text()


def fail_labeler(run):
    gold, labeler = label_owner_clips(run), run.create_labeler("failing")
    clip_ids = run.enqueue_placeholder_clips(3, ONE_QUESTION)
    label_tasks(run, labeler, get_true_verdict)
    run.moderation.make_gold(20)
    label_tasks(run, labeler, lambda clip_id: "bad" if gold[clip_id] == "good" else "good")
    assert get_labeler_report(run, "failing").standing == "failed"
    return clip_ids


def test_failing_flags_labels_for_retraining_from_fresh_weights(run_location, make_run):
    run = make_run(crowd__gold_share=1)
    clip_ids = fail_labeler(run)
    labels = [label for label in run.get_published_labels() if label.clip in clip_ids]
    assert {(label.weight, label.banned) for label in labels} == {(0, True)}


def test_unflagged_failure_is_republished_once(make_run):
    run = make_run(crowd__gold_share=1)
    clip_ids = fail_labeler(run)
    run.get_published_labels()
    key = run.store.list_keys("labels")[-1]
    run.store.put(key, run.store.get(key).replace(b'"banned":true', b'"banned":false'))
    for _ in range(2):
        run.get_published_labels()
    assert run.store.list_keys("labels")[-1] == object_keys.format_revision_key(object_keys.parse_revision(key) + 1)
    labels = LabelRevision.model_validate_json(run.store.get(run.store.list_keys("labels")[-1])).labels
    assert {(label.clip, label.banned) for label in labels} == {(clip_id, True) for clip_id in clip_ids}

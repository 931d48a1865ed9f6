"""The label browser's API: order, filters, pictures and edits."""

import base64
from contextlib import closing

import cv2
import numpy as np
import pandas as pd
import pytest

from freshrl.contracts import object_keys
from freshrl.labeling.errors import RequestError
from freshrl.runs.location import RunLocation
from in_process_run import InProcessRun
from labeled_clips import add_labels_of_all_types, enqueue_stored_clips, open_api_client, store_beliefs
from labeling.label_files.file_operations import export_file, import_file, write_correction
from labeling.simulated_labelers import create_available_labelers, label_tasks

PATH = "/api/owner/label-browser"


def find_ids(client, **query):
    return client.get(f"{PATH}/ids", params=query).json()["ids"]


def get_label(client, label_id):
    [label] = client.get(f"{PATH}/labels", params={"id": label_id}).json()
    return label


def put_label(client, label_id, withdrawn=False, **answer):
    return client.put(f"{PATH}/labels/{label_id}", json={"answer": answer, "withdrawn": withdrawn})


@pytest.fixture
def labeled_run(make_run):
    run = make_run()
    add_labels_of_all_types(run, run.create_labeler("ann"))
    return run


def test_disagreements_come_first_and_filters_combine(run_location, make_run):
    run = make_run(crowd__overlap=2, crowd__max_overlap=2)
    ann, bob = create_available_labelers(run, "ann", "bob")
    enqueue_stored_clips(run, 3)
    clip_ids = label_tasks(run, ann, lambda _: "good")
    label_tasks(run, bob, lambda clip_id: "bad" if clip_id == clip_ids[1] else "good")
    ann_0, ann_1, ann_2, bob_0, bob_1, bob_2 = (label.id for label in run.get_published_labels()[-6:])
    store_beliefs(run, {ann_0: 0.9, ann_1: 0.8, ann_2: 0.1, bob_0: 0.7, bob_1: 0.2, bob_2: 0.3})
    with open_api_client(run) as client:
        assert find_ids(client)[:4] == [bob_1, ann_2, bob_2, ann_1]
        assert find_ids(client, order="newest")[:2] == [bob_2, bob_1]
        assert find_ids(client, only="labelers") == [bob_1, ann_1]
        assert find_ids(client, only="fnn", labeler=bob.id, verdict="good", kind="action") == [bob_2]
        assert find_ids(client, kind="comparison") == []
        label = get_label(client, bob_1)
        assert (label["labeler"]["name"], label["belief"]) == ("bob", pytest.approx(0.2))
        assert label["others"] == [{"name": "ann", "verdict": "good"}]

        put_label(client, bob_1, verdict="good")
        assert get_label(client, bob_1)["belief"] is None  # it was of the old verdict
        assert (find_ids(client, only="labelers"), find_ids(client, only="edited")) == ([], [bob_1])


def test_pictures_show_the_labeled_steps(labeled_run):
    def read_brightness(label_id, **query):
        """Of the left and the right edge of each frame."""
        png = base64.b64decode(client.get(f"{PATH}/labels/{label_id}/context", params=query).json()["png"])
        frames = cv2.imdecodeanimation(np.frombuffer(png, np.uint8))[1].frames
        return [(frame[0, 0, 0], frame[0, -1, 0]) for frame in frames]

    action, state_range, comparison, *_ = labeled_run.get_published_labels()
    with open_api_client(labeled_run) as client:
        assert read_brightness(action.id) == [(20, 20)]
        assert read_brightness(state_range.id, animated=True) == [(80, 80), (100, 100), (120, 120), (140, 140)]
        assert read_brightness(comparison.id) == [(40, 220)]
        assert read_brightness(comparison.id, animated=True)[:4] == [(0, 120), (20, 140), (40, 160), (40, 180)]
        labeled_run.store.delete(object_keys.format_clip_key(action.clip))
        assert client.get(f"{PATH}/labels/{action.id}/context").status_code == 404


def test_edit_is_published_counted_and_kept_in_the_history(run_location, labeled_run):
    run = labeled_run
    action, *_, demonstration = run.get_published_labels()
    with open_api_client(run) as client:
        for _ in range(2):
            assert put_label(client, action.id, verdict="good").status_code == 204
        assert put_label(client, demonstration.id, verdict="bad").status_code == 422
        assert put_label(client, demonstration.id + 1000, verdict="good").status_code == 404
        put_label(client, demonstration.id, verdict="good", last_step=8, withdrawn=True)
        [past] = get_label(client, action.id)["history"]
        assert (past["answer"]["verdict"], past["answer"]["better"]) == ("bad", 1)
        edited_action, *_, withdrawn = run.get_published_labels()
        assert (edited_action.verdict, edited_action.better, withdrawn.weight) == ("good", None, 0)
        assert run.labeler_repository.get_answer_counts().labels == 4

        put_label(client, demonstration.id, verdict="good", last_step=8)
        assert run.get_published_labels()[-1] == demonstration
    with pytest.raises(RequestError, match="owner has edited"):  # a late retry of the labeler's request
        run.submit_answer(run.create_labeler("ann"), action.clip, 1, "action", "bad", better=1)


def test_only_a_later_export_can_replace_an_edit(labeled_run, tmp_path):
    run, old_export = labeled_run, export_file(labeled_run, tmp_path / "old.csv")
    action, state_range, *_ = run.get_published_labels()
    pd.read_csv(old_export)[["task", "worker", "label"]].to_csv(tmp_path / "without_times.csv")
    pd.read_csv(old_export, parse_dates=["answered_at"]).to_csv(tmp_path / "minutes.csv", date_format="%Y-%m-%d %H:%M")
    write_correction(old_export, tmp_path / "corrected.csv", label="unsure", better="")
    with open_api_client(run) as client:
        put_label(client, action.id, verdict="good")
        put_label(client, state_range.id, verdict="good", last_step=7, withdrawn=True)
        for name in "old", "without_times", "minutes", "corrected":
            assert import_file(run, tmp_path / f"{name}.csv") == (0, 0, 5), name
        new_export = export_file(run, tmp_path / "new.csv")
        assert import_file(run, write_correction(new_export, tmp_path / "later.csv", label="unsure")) == (0, 1, 3)
        label = get_label(client, action.id)
        assert (label["answer"]["verdict"], len(label["history"])) == ("unsure", 1)


def test_labels_of_another_run_in_the_database_are_not_found(server_environment, labeled_run, run_directory, rng):
    other_run = InProcessRun(RunLocation.from_directory(f"{run_directory}-other"), "toy_envs:Rewarded-v0", {}, rng)
    label_id = labeled_run.get_published_labels()[0].id
    with closing(other_run), open_api_client(other_run) as client:
        assert find_ids(client) == client.get(f"{PATH}/labels", params={"id": label_id}).json() == []
        assert put_label(client, label_id, verdict="good").status_code == 404


def test_editing_a_banned_labelers_label_is_published_only_on_resume(labeled_run):
    [labeler_id] = labeled_run.moderation.find_labeler_ids("ann")
    labeled_run.moderation.ban_labeler(labeler_id)
    banned_labels = labeled_run.get_published_labels()
    with open_api_client(labeled_run) as client:
        assert put_label(client, banned_labels[0].id, verdict="unsure").status_code == 204
    assert labeled_run.get_published_labels() == banned_labels  # another `banned` label would reinitialize the FNN
    labeled_run.moderation.resume_labeler(labeler_id)
    assert labeled_run.get_published_labels()[0].verdict == "unsure"

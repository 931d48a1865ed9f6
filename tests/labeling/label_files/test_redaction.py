"""Data that an export omits: rejected answers, platform ids and environment arguments."""

import io
import json
import zipfile
from dataclasses import replace

import httpx
import pandas as pd
import pytest

from freshrl.contracts.env_spec import WrapperSpec
from freshrl.contracts.experience import Clip
from freshrl.contracts.owner_api import SignupConfig
from freshrl.labeling.label_files.exporter import export_labels
from freshrl.labeling.labeler_rows import lock_labeler
from freshrl.labeling.labeler_status import apply_event
from freshrl.runs.location import RunLocation
from freshrl.runs.transfer import move_run
from labeling.label_files.file_operations import (
    PANDAS_READERS,
    export_file,
    export_rows,
    import_file,
    read_csv_rows,
    run_labels_command,
    write_correction,
)

PLATFORM_ID, SESSION_ID = "5f3a9c0e7b21d4486a1c2e90", "60b7e1d2c3a4"


@pytest.fixture
def crowd_run(make_run):
    """One answer each by a participant, a banned labeler and a failed label."""
    run = make_run(crowd__overlap=1)
    run.fill_queue()
    config = SignupConfig(consent="Yes?", other_parameters=["SESSION_ID"])
    link = run.context.signup_links.find_link(run.insert_legacy_crowd_link(config))
    token = run.context.signup_links.register_participant(link, {"PROLIFIC_PID": PLATFORM_ID, "SESSION_ID": SESSION_ID})
    participant = run.labeler_repository.authenticate_token(token)
    comment = f"id{PLATFORM_ID.upper()}, session {SESSION_ID}."
    run.submit_answer(participant, run.task_queue.lease_task(participant).clip, 0, "action", "good", comment=comment)
    for name, event in ("banned", "ban"), ("failed", "fail"):
        labeler = run.create_labeler(name)
        run.submit_answer(labeler, run.task_queue.lease_task(labeler).clip, 0, "action", "bad")
        with run.database.write() as connection:
            apply_event(connection, lock_labeler(connection, labeler.id), event)
    return run


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".zip"])
def test_default_export_omits_rejected_rows_and_platform_ids(crowd_run, tmp_path, suffix):
    path = export_file(crowd_run, tmp_path / f"labels{suffix}")
    table = pd.read_csv(zipfile.Path(path, "labels.csv").open()) if suffix == ".zip" else PANDAS_READERS[suffix](path)
    [row] = table.to_dict("records")
    assert row["worker"].startswith("participant-") and row["comment"] == "id[id], session [id]."
    assert PLATFORM_ID not in str(row)


def test_http_export_contains_only_the_pseudonymized_participant(crowd_run):
    owner_token = crowd_run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True)
    headers = {"Authorization": f"Bearer {owner_token}"}
    with crowd_run.serve_labeling() as base:
        response = httpx.get(f"{base}/api/owner/labels/zip", headers=headers)
    with zipfile.ZipFile(io.BytesIO(response.content)) as bundle:
        assert len(bundle.namelist()) == 2 and PLATFORM_ID.encode() not in bundle.read("labels.csv").lower()


def test_flags_export_the_full_data(crowd_run, run_directory, tmp_path):
    assert "omitted 2 answers" in run_labels_command("export", run_directory, tmp_path / "a.csv").stderr
    run_labels_command("export", run_directory, tmp_path / "a.csv", "--include-rejected", "--include-platform-ids")
    workers = [row["worker"] for row in read_csv_rows(tmp_path / "a.csv")]
    assert workers == [f"PROLIFIC_PID:{PLATFORM_ID}", "banned", "failed"]


def test_pseudonymized_correction_changes_only_the_verdict(run_location, crowd_run, tmp_path):
    [expected] = export_rows(crowd_run, tmp_path, include_platform_ids=True)
    correction = write_correction(export_file(crowd_run, tmp_path / "a.csv"), tmp_path / "b.csv", label="bad")
    assert import_file(crowd_run, correction) == (0, 1, 0)
    [row] = export_rows(crowd_run, tmp_path, include_platform_ids=True)
    assert (row["worker"], row["comment"], row["label"]) == (expected["worker"], expected["comment"], "bad")


def test_imported_platform_id_gets_an_unrelated_pseudonym(crowd_run, make_other_run, tmp_path):
    import_file(other_run := make_other_run(), export_file(crowd_run, tmp_path / "full.zip", include_platform_ids=True))
    [original], [row] = export_rows(crowd_run, tmp_path), export_rows(other_run, tmp_path)
    assert row["worker"] != original["worker"] and PLATFORM_ID not in str(row).lower()


def test_pseudonyms_survive_a_move(crowd_run, request, run_directory, tmp_path):
    expected = export_rows(crowd_run, tmp_path)
    request.getfixturevalue("server_environment")
    move_run(location := RunLocation.from_directory(run_directory), to_servers=True)
    export_labels(*location.open(), tmp_path / "moved.jsonl")
    assert [json.loads((tmp_path / "moved.jsonl").read_text())] == expected


def test_bundle_omits_environment_arguments(labeled_run, tmp_path):
    arguments, wrapper = {"api_key": "secret"}, WrapperSpec(id="my_module:MyWrapper")
    expected_spec = labeled_run.manifest.env.model_copy(update={"wrappers": [wrapper]})
    wrappers = [WrapperSpec(id=wrapper.id, arguments=arguments)]
    env_spec = expected_spec.model_copy(update={"arguments": arguments, "wrappers": wrappers})
    for key in labeled_run.store.list_keys("clips"):
        clip = Clip.from_bytes(labeled_run.store.get(key))
        labeled_run.store.put(key, replace(clip, header=clip.header.model_copy(update={"env": env_spec})).to_bytes())
    with zipfile.ZipFile(export_file(labeled_run, tmp_path / "labels.zip")) as bundle:
        env_specs = [Clip.from_bytes(bundle.read(name)).header.env for name in bundle.namelist()[1:]]
    assert env_specs == [expected_spec] * 3

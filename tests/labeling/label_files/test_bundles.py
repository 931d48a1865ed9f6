"""Bundles, which carry labels and their clips to another run."""

import zipfile

import pytest

from freshrl.contracts import object_keys
from freshrl.contracts.array_dict import VECTOR
from freshrl.labeling.errors import RequestError
from freshrl.labeling.label_files.importer import import_labels
from labeling.label_files.file_operations import (
    LABELER_NAMES,
    export_file,
    export_rows,
    import_file,
    run_labels_command,
)


def test_bundle_import_copies_labels_labelers_and_clips_once(run_location, labeled_run, make_other_run, tmp_path):
    labeled_run.moderation.ban_labeler(labeled_run.create_labeler(LABELER_NAMES[0]).id)
    bundle, other_run = export_file(labeled_run, tmp_path / "labels.zip", include_rejected=True), make_other_run()
    assert [import_file(other_run, bundle) for _ in range(2)] == [(6, 0, 0), (0, 0, 6)]
    assert other_run.labeler_repository.get_answer_counts() == labeled_run.labeler_repository.get_answer_counts()

    def summarize_labels(run):
        return sorted(
            (
                run.read_clip(label.clip).observations[VECTOR].tobytes(),
                label.step,
                label.kind,
                label.verdict,
                str(label.better),
                label.weight,
            )
            for label in run.get_published_labels()
            if label.weight or (label.banned and (label.step, label.kind) != (1, "action"))
        )

    assert summarize_labels(other_run) == summarize_labels(labeled_run)
    assert [labeler.name for labeler in other_run.moderation.get_report().labelers] == list(LABELER_NAMES)
    with pytest.raises(RequestError, match=r"line 2: this run has no clip \w+\. Another run's labels need its \.zip"):
        import_file(make_other_run(), export_file(labeled_run, tmp_path / "labels.csv"))
    with pytest.raises(RequestError, match="the clip is of toy_envs:ContextualBandit-v0"):
        import_file(make_other_run("toy_envs:Rewarded-v0"), bundle)
    other_manifest = other_run.manifest.model_copy(
        update={"env": other_run.manifest.env.model_copy(update={"observation": "b"})}
    )
    with pytest.raises(RequestError, match="observations or actions do not match"):
        import_labels(other_manifest.model_copy(update={"run": "other"}), other_run.store, other_run.database, bundle)


@pytest.mark.parametrize("comment", ["ok;=1+1", "ok;'=1+1", " two  spaces "])
def test_bundle_preserves_comments(labeled_run, make_other_run, tmp_path, comment):
    labeler = labeled_run.create_labeler(LABELER_NAMES[0])
    labeled_run.submit_answer(labeler, labeled_run.get_published_labels()[0].clip, 0, "action", "good", comment=comment)
    import_file(other_run := make_other_run(), export_file(labeled_run, tmp_path / "labels.zip"))
    assert export_rows(other_run, tmp_path)[0]["comment"] == comment


@pytest.mark.parametrize("fault", ["truncated", "empty", "missing"])
def test_unreadable_stored_clip_omits_only_its_answers(labeled_run, make_other_run, run_directory, tmp_path, fault):
    clip_id, bundle, other_run = labeled_run.get_published_labels()[0].clip, tmp_path / "labels.zip", make_other_run()
    data = labeled_run.store.get(object_keys.format_clip_key(clip_id))
    labeled_run.store.delete(object_keys.format_clip_key(clip_id))
    if fault != "missing":
        labeled_run.store.put(object_keys.format_clip_key(clip_id), data[: -9 if fault == "truncated" else 0])
    assert f"omitted clip {clip_id}" in run_labels_command("export", run_directory, bundle).stderr
    assert clip_id in zipfile.Path(bundle, "WARNINGS.txt").read_text()
    assert import_file(labeled_run, bundle) == (0, 0, 6)
    result = run_labels_command("import", other_run.location.run_directory, bundle)
    assert "4 added" in result.stdout and f"2 answers on clip {clip_id} (line 2, line 3)" in result.stderr


@pytest.mark.parametrize("fault", ["truncated", "checksum"])
def test_corrupt_bundled_clip_is_skipped_and_can_be_imported_later(labeled_run, make_other_run, tmp_path, fault):
    intact, corrupt, other_run = export_file(labeled_run, tmp_path / "a.zip"), tmp_path / "b.zip", make_other_run()
    with zipfile.ZipFile(intact) as source, zipfile.ZipFile(corrupt, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, data[:-9] if name == source.namelist()[-1] else data)
    if fault == "checksum":
        corrupt.write_bytes(intact.read_bytes().replace(data, data[::-1]))
    result = run_labels_command("import", other_run.location.run_directory, corrupt)
    assert "4 added" in result.stdout and "(line 6, line 7)" in result.stderr
    assert import_file(other_run, intact) == (2, 0, 4)


def test_bundle_without_usable_clips_is_rejected(labeled_run, make_other_run, tmp_path):
    for key in labeled_run.store.list_keys("clips"):
        labeled_run.store.delete(key)
    with pytest.raises(RequestError, match=r"nothing was imported .* the bundle has no clips/"):
        import_file(make_other_run(), export_file(labeled_run, tmp_path / "labels.zip"))

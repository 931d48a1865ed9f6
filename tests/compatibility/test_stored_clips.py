"""A label bundle whose clips are in format 1 imports into a new run."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from freshrl.contracts.array_dict import IMAGE, VECTOR
from freshrl.contracts.experience import Clip, ClipHeader
from freshrl.contracts.serialization import deserialize_arrays
from freshrl.envs.config_file import load_env_spec
from freshrl.runs.create import prepare_run
from freshrl.runs.labels import export_run_labels, import_run_labels
from freshrl.runs.location import RunLocation


@pytest.mark.parametrize(
    ("archive", "name", "env_name"),
    [
        ("format-1", "sample", "bowling"),
        ("release-0.5.0-custom-envs", "image-and-vector", "toy_envs:ImageAndVector-v0"),
    ],
)
def test_format_1_bundle_imports_into_a_new_run(archive, name, env_name, tmp_path, run_directory):
    shutil.unpack_archive(Path(__file__).with_name(f"{archive}.tar.xz"), tmp_path)
    answer_count = export_run_labels(tmp_path / name, bundle_path := tmp_path / "labels.zip")
    with zipfile.ZipFile(bundle_path) as bundle:
        bundled_clips = [bundle.read(member) for member in bundle.namelist() if member.endswith(".zst")]
    assert {deserialize_arrays(ClipHeader, data)[0].format for data in bundled_clips} == {1}

    env_id = RunLocation.from_directory(tmp_path / name).read_manifest().env.env_id
    env_spec = load_env_spec(env_name).model_copy(update={"env_id": env_id})
    prepare_run(location := RunLocation.from_directory(run_directory), env_spec, {})
    assert import_run_labels(run_directory, bundle_path) == (answer_count, 0, 0) and answer_count > 0

    store = location.open_store()
    clip_keys = store.list_keys("clips")
    assert len(clip_keys) == len(bundled_clips)
    for key in clip_keys:
        observations = Clip.from_bytes(store.get(key)).observations
        assert {name: array.shape[1:] for name, array in observations.items()} == env_spec.observation_shapes
        if VECTOR in observations:
            assert np.isin(observations[VECTOR], [1000, 1001, 1002]).all()
            assert np.isin(observations[IMAGE], [0, 255]).all()

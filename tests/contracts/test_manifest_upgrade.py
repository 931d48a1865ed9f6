import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel, ValidationError

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.experience import StepSnapshot, StepSnapshotHeader
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.serialization import serialize_arrays
from in_process_run import make_manifest


def read_first_release_manifest():
    with tarfile.open(Path(__file__).parents[1] / "compatibility" / "format-1.tar.xz") as archive:
        return json.load(archive.extractfile("sample/store/manifest.json"))


def find_defaulted_fields(model):
    fields = set(type(model).model_fields) - model.model_fields_set
    return fields.union(*(find_defaulted_fields(value) for _, value in model if isinstance(value, BaseModel)))


def test_stored_manifest_uses_no_current_default():
    """Fails for a new field until `upgrades.manifest` gives it the value that earlier runs had."""
    assert find_defaulted_fields(RunManifest.model_validate(read_first_release_manifest())) == set()


def test_stored_run_keeps_the_behavior_of_its_version():
    manifest = RunManifest.model_validate_json(json.dumps(read_first_release_manifest()))
    assert (manifest.settings.actor.search, manifest.settings.crowd.overlap) == (False, 1)
    assert manifest.env.truncate_on_stall


@pytest.mark.parametrize(("is_before_0_5", "expected_hold"), [(True, 1), (False, 24)])
def test_continuous_run_holds_noise_only_if_its_version_did(is_before_0_5, expected_hold):
    stored = make_manifest("toy_envs:ContinuousBandit-v0").model_dump() | {"format": 1}
    stored["game"]["observation_shape"] = [5]
    if is_before_0_5:
        del stored["settings"]["shaping"]["standstill_charge"]
    assert RunManifest.model_validate(stored).settings.actor.longest_hold == expected_hold


def test_incomplete_manifest_raises_validation_error():
    with pytest.raises(ValidationError, match="incomplete"):
        RunManifest.model_validate({"format": 1, "run": "x"})


def test_skiing_run_that_predates_keep_moving_does_not_gain_it():
    stored = read_first_release_manifest()
    stored["game"]["name"] = "skiing"
    assert not RunManifest.model_validate(stored).env.keep_moving


def test_feature_offsets_and_packed_float64_features_are_upgraded():
    stored = {"observation_shape": [28, 30, 3], "numbers": 1, "feature_offsets": [1e9]}
    env_spec = EnvSpec.model_validate(read_first_release_manifest()["game"] | stored)
    assert (env_spec.image_size, env_spec.vector_size, env_spec.vector_offsets) == ((20, 30), 1, [1e9])

    packed, empty = np.zeros((28, 30, 3), np.uint8), np.empty(0, np.uint8)
    packed[20:].ravel().view("<f8")[0] = 1e9 + 1
    header = StepSnapshotHeader(format=1, info=None, numbers=1, feature_dtype="<f8")
    data = serialize_arrays(header, {"observation": packed, "picture": empty, "ram": empty, "emulator": empty})
    image, vector = StepSnapshot.from_bytes(data).parts
    assert (image.shape, vector.tolist()) == ((20, 30, 3), [1e9 + 1])

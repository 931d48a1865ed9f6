"""Contract tests for `ObjectStore`, run against the filesystem, MinIO, SeaweedFS, and MinIO as an unreliable cloud."""

import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pytest

from freshrl.contracts.artifacts import PolicyHeader
from freshrl.contracts.errors import BackendUnavailableError, ObjectNotFoundError
from freshrl.runs.location import RunLocation
from freshrl.storage.artifacts import ArtifactSeries
from local_servers import ServerProcess, find_free_port
from polling import wait_until


@pytest.fixture(scope="module")
def seaweed_environment(server_bin_directory, tmp_path_factory):
    directory, port, secret = tmp_path_factory.mktemp("seaweed"), find_free_port(), secrets.token_hex(12)
    port_flags = [f"{server}.port{suffix}" for server in ("master", "volume", "filer") for suffix in ("", ".grpc")]
    port_flags.append("s3.port.grpc")
    command = ["weed", "server", f"-dir={directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"]
    command += [
        "-s3",
        f"-s3.port={port}",
        "-s3.port.iceberg=0",
        *(f"-{flag}={find_free_port()}" for flag in port_flags),
    ]
    credentials = {"AWS_ACCESS_KEY_ID": "freshrl", "AWS_SECRET_ACCESS_KEY": secret}
    environment = credentials | {"FRESHRL_STORE": "s3://freshrl", "FRESHRL_S3_ENDPOINT": f"http://127.0.0.1:{port}"}
    with ServerProcess(directory, port, command, env=credentials):
        with patch.dict(os.environ, environment, clear=True):
            store = RunLocation.from_directory("probe").open_store()

        def is_writable():
            with suppress(BackendUnavailableError):
                store.put("probe", bytes(1 << 20))
                return True

        wait_until(is_writable)
        yield environment


@pytest.fixture
def unreliable_environment(role_environment, failing_s3_proxy):
    """Temporary credentials with only the documented permissions, and 2% of the requests fail."""
    return role_environment | {"FRESHRL_S3_ENDPOINT": failing_s3_proxy.url}


@pytest.fixture(
    params=[None, "server_environment", "seaweed_environment", "unreliable_environment"],
    ids=["filesystem", "minio", "seaweedfs", "unreliable"],
)
def run_location(request, run_directory, monkeypatch):
    if request.param:
        for name, value in request.getfixturevalue(request.param).items():
            monkeypatch.setenv(name, value)
    return RunLocation.from_directory(run_directory)


def put_policy(series, epoch, version):
    header = PolicyHeader(epoch=epoch, version=version, steps=0, updates=0)
    return series.put(epoch, version, header, {"w": np.full(4, version, np.float32)})


def test_objects_round_trip_and_are_listed_by_prefix(run_location, rng):
    store, large_data = run_location.open_store(), rng.bytes(6 << 20)
    for key, data in {"a/2.zst": large_data, "a/1.zst": b"", "ab/3.zst": b"x"}.items():
        store.put(key, data)
    assert run_location.open_store().get("a/2.zst") == large_data
    assert store.get("a/1.zst") == b""
    assert store.list_keys("a") == ["a/1.zst", "a/2.zst"]
    assert store.list_keys("none") == []


def test_concurrent_requests_all_succeed(run_location):
    store = run_location.open_store()

    def round_trip(index):
        store.put(key := f"a/{index:03}", data := bytes([index]) * 1000)
        return store.get(key) == data

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(round_trip, range(60)))
    assert len(store.list_keys("a")) == 60


def test_delete_is_idempotent(run_location):
    store = run_location.open_store()
    store.put("a/1.zst", b"x")
    store.delete("a/1.zst")
    store.delete("a/1.zst")
    with pytest.raises(ObjectNotFoundError, match=r"a/1\.zst"):
        store.get("a/1.zst")


def test_runs_are_isolated(run_location):
    run_location.open_store().put("a/1.zst", b"x")
    assert RunLocation.from_directory(f"{run_location.run_directory}-other").open_store().list_keys("a") == []


def test_artifact_of_an_older_lease_epoch_is_never_the_latest(run_location):
    series = ArtifactSeries(run_location.open_store(), "policy", PolicyHeader)
    put_policy(series, epoch=2, version=5)
    for version in range(6, 12):
        put_policy(series, epoch=1, version=version)
    assert series.read_latest().header.version == 5
    assert len(run_location.open_store().list_keys("policy")) == 3


def test_artifact_with_a_flipped_bit_is_skipped(run_location):
    store = run_location.open_store()
    series = ArtifactSeries(store, "policy", PolicyHeader)
    put_policy(series, 1, 1)
    key = put_policy(series, 1, 2)
    data = bytearray(store.get(key))
    data[-1] ^= 1
    store.put(key, bytes(data))
    assert series.read_latest().arrays["w"].tolist() == [1, 1, 1, 1]

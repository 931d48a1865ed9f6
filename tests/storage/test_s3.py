"""S3 credentials, regions, retries and connection reuse, against MinIO and loopback stand-ins."""

import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

from cloud_stand_ins import FailingHttpProxy
from freshrl.contracts.errors import BackendUnavailableError, FreshError, ObjectNotFoundError
from freshrl.runs.location import RunLocation

NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_REGION": "eu-west-1"}


@pytest.fixture
def open_store(server_environment, run_directory, monkeypatch):
    def open_store_with(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return RunLocation.from_directory(run_directory).open_store()

    return open_store_with


@pytest.mark.parametrize("source", ["session token", "profile", "web identity", "container", "instance"])
def test_temporary_credentials_are_accepted(open_store, credential_server, role_environment, tmp_path, source):
    credentials = credential_server.issue_credentials()
    keys = {
        "AWS_ACCESS_KEY_ID": credentials.access_key,
        "AWS_SECRET_ACCESS_KEY": credentials.secret_key,
        "AWS_SESSION_TOKEN": credentials.session_token,
    }
    (tmp_path / "profiles").write_text("[lab]\n" + "".join(f"{name.lower()}={keys[name]}\n" for name in keys))
    variables = {
        "session token": keys,
        "profile": {"AWS_PROFILE": "lab", "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "profiles"},
        "web identity": role_environment,
        "container": {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{credential_server.url}/container",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": tmp_path / "token",
        },
        "instance": {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"{credential_server.url}/"},
    }[source]
    store = open_store(**NO_KEYS | variables)
    store.put("a/1", b"x")
    assert store.get("a/1") == b"x"


@pytest.mark.parametrize(("lifetime", "expected_request_count"), [(timedelta(hours=1), 1), (timedelta(0), 3)])
def test_role_credentials_are_cached_until_they_expire(
    open_store, credential_server, role_environment, lifetime, expected_request_count
):
    credential_server.lifetime = lifetime
    store = open_store(**role_environment)
    for _ in range(3):
        store.put("a/1", b"x")
    assert credential_server.request_count == expected_request_count


def test_static_keys_never_fall_back_to_a_role(open_store, credential_server, role_environment):
    keys = {"AWS_ACCESS_KEY_ID": "freshrl", "AWS_SECRET_ACCESS_KEY": "mistyped"}
    store = open_store(**role_environment | keys, AWS_EC2_METADATA_SERVICE_ENDPOINT=credential_server.url)
    with pytest.raises(BackendUnavailableError, match="refused the credentials from AWS_ACCESS_KEY_ID"):
        store.put("a/1", b"x")
    with pytest.raises(FreshError, match="only one is set"):
        open_store(AWS_SECRET_ACCESS_KEY="")
    assert credential_server.request_count == 0


def test_missing_credentials_are_an_error(open_store):
    with pytest.raises(FreshError, match="needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or a role"):
        open_store(**NO_KEYS)


def test_refused_identity_token_is_an_outage_and_is_not_logged(open_store, role_environment, tmp_path):
    (tmp_path / "token").write_text("revoked-token")
    with pytest.raises(BackendUnavailableError, match=r"AWS_WEB_IDENTITY_TOKEN_FILE.*403") as error:
        open_store(**role_environment).get("a/1")
    assert "revoked-token" not in "".join(traceback.format_exception(error.value))


def test_denied_access_names_the_permissions(open_store, role_environment):
    with pytest.raises(BackendUnavailableError, match=r"denied access to bucket other.*s3:PutObject"):
        open_store(**role_environment, FRESHRL_STORE="s3://other").put("a/1", b"x")


@pytest.mark.parametrize("failure", [500, 503, "truncated", "disconnected"])
def test_every_operation_retries_a_failed_request(open_store, servers, failure):
    open_store().put("a/0", b"")
    with closing(FailingHttpProxy(servers.processes["minio"].port, failure_interval=2, failures=[failure])) as proxy:
        store = open_store(FRESHRL_S3_ENDPOINT=proxy.url, AWS_REGION="eu-west-1")
        store.put("a/1", b"data")
        assert store.get("a/1") == b"data"
        store.delete("a/0")
        assert store.list_keys("a") == ["a/1"]
        with pytest.raises(ObjectNotFoundError):
            store.get("a/0")
    assert all("/eu-west-1/s3/" in header for header in proxy.authorization_headers)


def test_persistent_failure_is_an_outage(open_store, servers):
    with closing(FailingHttpProxy(servers.processes["minio"].port, failure_interval=1, failures=[503])) as proxy:
        with pytest.raises(BackendUnavailableError, match="returned SlowDown"):
            open_store(FRESHRL_S3_ENDPOINT=proxy.url).get("a/1")
        assert len(proxy.authorization_headers) == 5


def test_concurrent_requests_reuse_their_connections(open_store, servers):
    barrier = threading.Barrier(8)
    with closing(FailingHttpProxy(servers.processes["minio"].port, failure_interval=1, failures=[None])) as proxy:
        store = open_store(FRESHRL_S3_ENDPOINT=proxy.url)
        store.put("a/1", b"x")

        def get_object(_):
            barrier.wait(60)
            return store.get("a/1")

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(get_object, range(80))) == [b"x"] * 80
    assert len(proxy.client_addresses) <= 8

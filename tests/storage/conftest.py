"""Runs the storage contract tests as they would run on a cloud: through a pooler, and with a role's credentials."""

import json
from contextlib import closing

import pytest
from minio.credentials import AssumeRoleProvider

import local_servers
from cloud_stand_ins import CredentialServer, FailingHttpProxy
from freshrl.runs.backends import BackendSettings
from freshrl.runs.location import RunLocation

DOCUMENTED_POLICY = {
    "Version": "2012-10-17",
    "Statement": [
        {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": ["arn:aws:s3:::freshrl"]},
        {
            "Effect": "Allow",
            "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"],
            "Resource": ["arn:aws:s3:::freshrl/*"],
        },
    ],
}


@pytest.fixture(scope="session")
def pgbouncer_url(servers):
    if not local_servers.find_pgbouncer():
        pytest.skip("PgBouncer is not installed; `make test` fetches it")
    postgres = servers.processes["postgres"]
    with local_servers.create_pgbouncer(postgres, servers.environment["AWS_SECRET_ACCESS_KEY"]) as pgbouncer:
        yield servers.environment["FRESHRL_DATABASE"].replace(postgres.address, pgbouncer.address)


@pytest.fixture(params=["embedded", "deployed", "pgbouncer"])
def run_location(request, run_directory, monkeypatch):
    if request.param != "embedded":
        request.getfixturevalue("server_environment")
    if request.param == "pgbouncer":
        monkeypatch.setenv("FRESHRL_DATABASE", request.getfixturevalue("pgbouncer_url"))
    run_directory.mkdir()
    return RunLocation.from_directory(run_directory)


@pytest.fixture
def credential_server(server_environment, tmp_path):
    """Issues temporary credentials of the test's MinIO, which are limited to `DOCUMENTED_POLICY`."""

    def issue_credentials():
        return AssumeRoleProvider(
            sts_endpoint=server_environment["FRESHRL_S3_ENDPOINT"],
            access_key=server_environment["AWS_ACCESS_KEY_ID"],
            secret_key=server_environment["AWS_SECRET_ACCESS_KEY"],
            policy=json.dumps(DOCUMENTED_POLICY),
        ).retrieve()

    store = BackendSettings().open_store(tmp_path)
    store.put("probe", b"")  # creates the bucket, which the policy does not allow
    store.delete("probe")
    (tmp_path / "token").write_text(CredentialServer.IDENTITY_TOKEN)
    with closing(CredentialServer(issue_credentials)) as server:
        yield server


@pytest.fixture
def role_environment(credential_server, tmp_path):
    """The variables of a pod with an IAM role for its service account."""
    return {
        "AWS_ACCESS_KEY_ID": "",
        "AWS_SECRET_ACCESS_KEY": "",
        "AWS_REGION": "eu-west-1",
        "AWS_ROLE_ARN": "arn:aws:iam::111122223333:role/freshrl",
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"),
        "AWS_ENDPOINT_URL_STS": credential_server.url,
    }


@pytest.fixture(scope="module")
def failing_s3_proxy(servers):
    with closing(FailingHttpProxy(servers.processes["minio"].port, failure_interval=50)) as proxy:
        yield proxy

"""schemathesis against the published OpenAPI file, on PostgreSQL, which is stricter about values than SQLite."""

import subprocess
import sys
from pathlib import Path

from freshrl.contracts.owner_api import SignupConfig
from freshrl.labeling.api.rate_limiter import MAX_REQUESTS_PER_WINDOW
from generate_proto import PROTO

CONFIG_TEMPLATE = """
[[operations]]
include-path-regex = "/clips/"
parameters = {{ clip = "{clip}" }}

[[operations]]
include-path = "/api/join"
headers = {{ Authorization = "Bearer {signup_token}" }}
"""


def test_fuzzed_requests_get_documented_responses(server_environment, make_run, tmp_path, monkeypatch):
    monkeypatch.setitem(MAX_REQUESTS_PER_WINDOW, "person", 10**6)
    run = make_run()
    run.fill_queue()
    run.label_queue_correctly(run.create_labeler("other"))
    run.fill_queue()
    token = run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True)
    clip = run.task_queue.lease_task(run.labeler_repository.authenticate_token(token)).clip
    signup_token = run.insert_legacy_crowd_link(SignupConfig(consent="Yes?"))
    header = f'headers = {{ Authorization = "Bearer {token}" }}\n'
    (tmp_path / "schemathesis.toml").write_text(header + CONFIG_TEMPLATE.format(clip=clip, signup_token=signup_token))
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    options = ["--checks", checks, "--phases", "coverage,fuzzing", "--max-examples", "15", "--seed", "0"]
    with run.serve_labeling() as base_url:
        executable = Path(sys.executable).with_name("schemathesis")
        command = [executable, "run", PROTO / "openapi.json", "--url", base_url, *options]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr
    # Some requests passed authentication and validation.
    assert clip in {label.clip for label in run.get_published_labels()}

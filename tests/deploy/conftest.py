import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

REPOSITORY_ROOT = Path(__file__).parents[2]


@pytest.fixture
def render_chart(server_bin_directory, tmp_path):
    """Returns a function that renders the chart with the given values, as a list of Kubernetes resources."""

    def render_resources(*helm_options, **values):
        if "trial" in values:
            values["trial"] = {"password": "trialpassword"} | values["trial"]
        (tmp_path / "values.json").write_text(json.dumps(values))
        command = [
            server_bin_directory / "helm",
            "template",
            "demo",
            REPOSITORY_ROOT / "deploy/chart",
            "--values",
            tmp_path / "values.json",
            *helm_options,
        ]
        result = subprocess.run(command, capture_output=True, text=True, env={"HOME": str(tmp_path)})
        if result.returncode:
            raise ValueError(result.stderr)
        return list(filter(None, yaml.safe_load_all(result.stdout)))

    return render_resources


@pytest.fixture
def read_compose_services(server_bin_directory):
    """Returns a function that resolves the Compose file's services with the given environment variables."""

    def read_services(**variables):
        command = [server_bin_directory / "docker-compose", "--env-file", os.devnull, "config", "--format", "json"]
        result = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True, env=variables)
        if result.returncode:
            raise ValueError(result.stderr)
        return json.loads(result.stdout)["services"]

    return read_services

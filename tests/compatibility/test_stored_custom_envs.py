"""Runs that version 0.5.0 stored on users' environments keep their evaluation scores and resume."""

import json
import os
import shutil
from pathlib import Path

import pytest

from command_line import get_cli_status, run_cli

TOY_MODULE = """\
import gymnasium
gymnasium.register("Signpost-v0", "toy_envs:ImageAndVectorEnv")
"""
"""Registers the environment under the id that the sample's manifest names."""


@pytest.mark.parametrize(("name", "env_id"), [("image-and-vector", "toy:Signpost-v0"), ("continuous", "Pendulum-v1")])
def test_stored_run_keeps_its_scores_and_resumes(name, env_id, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("release-0.5.0-custom-envs.tar.xz"), tmp_path)
    expected, run_directory = json.loads((tmp_path / "expected.json").read_text())[name], tmp_path / name
    (tmp_path / "toy.py").write_text(TOY_MODULE)
    search_path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[1] / "support")])
    environment = os.environ | {"PYTHONPATH": search_path}

    assert get_cli_status(run_directory).items() >= expected["status"].items()
    evaluation = run_cli("evaluate", run_directory, "--json", "--episodes=8", env=environment)
    assert evaluation.returncode == 0, evaluation.stderr
    assert json.loads(evaluation.stdout)["scores"] == pytest.approx(expected["scores"], rel=1e-3)

    step_limit = expected["status"]["steps"] + 1000
    resumed = run_cli("run", env_id, f"--dir={run_directory}", f"--steps={step_limit}", env=environment)
    assert resumed.returncode == 0, resumed.stderr
    status = get_cli_status(run_directory)
    assert status["steps"] >= step_limit
    assert status["updates"] > expected["status"]["updates"]
    assert status["labels"] == expected["status"]["labels"]

"""Runs the blocks of docs/using-a-policy.md in order, with fewer steps and with the services in this process."""

import re
import shlex
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

from freshrl.cli.app import app
from freshrl.teachers.client import TeacherClient

PAGE = (Path(__file__).parents[2] / "docs/using-a-policy.md").read_text()
SCRIPTS = dict(re.findall(r"```python\n# (\w+)\.py\n(.*?)```", PAGE, re.DOTALL))


def run_script(name):
    source = re.sub(r"\.learn\(\w+\)", ".learn(1)", SCRIPTS[name]).replace("seed=0).learn", "n_epochs=1).learn")
    exec(source, variables := {})
    return variables


@pytest.fixture
def run_directory(tmp_path):
    return tmp_path / "runs/cartpole"


@pytest.mark.usefixtures("disable_torch_tracing")
def test_a_model_teaches_a_run_whose_policy_plays_shapes_and_is_exported(make_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    run_script("train_ppo")
    Path("ppo_teacher.py").write_text(SCRIPTS["ppo_teacher"])
    run = make_run("CartPole-v1", fnn__retrain_answers=1)
    with run.serve_labeling() as base_url:
        teacher_name, link = re.search(r"--teacher (\S+)", PAGE)[1], run.create_link(base_url, "ppo", "teacher")
        teacher = TeacherClient(
            teacher_name, link, stop_event := threading.Event(), max_labels=4, answers_per_minute=None
        )
        (thread := threading.Thread(target=teacher.run, daemon=True)).start()
        try:
            run.step_services(run.labeling, run.trainer, run.actor, until=lambda: not thread.is_alive())
        finally:
            stop_event.set()
    run.step_services(run.labeling, run.trainer, run.learner, until=lambda: run.location.get_status().fnn_version)
    run.learner.close()
    assert run.location.get_status().labels == 4

    final_observation = run_script("play")["observation"]
    run_script("shaped_ppo")
    arguments = shlex.split(re.search(r"^freshrl (export .*)", PAGE, re.MULTILINE)[1])
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    assert run_script("play_onnx")["observation"].tolist() == final_observation.tolist()

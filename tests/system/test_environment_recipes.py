"""Runs each recipe of docs/environments.md through the command line.

A whole `freshrl run` takes seconds to start, so most recipes use `freshrl init` and in-process services.
"""

import importlib.util
import re
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import cv2
import httpx
import numpy as np
import pytest

import freshrl
from command_line import CLI_COMMAND, get_cli_output, run_cli
from freshrl.envs.factory import is_atari
from freshrl.envs.raw_env import make_raw_env
from freshrl.runs.location import RunLocation
from freshrl.storage.run_status import read_status
from in_process_run import InProcessRun
from polling import wait_until

RECIPES = (Path(__file__).parents[2] / "docs/environments.md").read_text("utf-8")
SMALL_SETTINGS = "--set", "actor.envs=2", "--set", "actor.chunk_steps=24", "--set", "labeling.queue_questions=1"
WHOLE_RUN_ENVS = {"Hopper-v5", "MiniGrid-DoorKey-5x5-v0"}


@contextmanager
def start_whole_run(env, run_directory, rng):
    """Yield the labeling link."""
    command = [*CLI_COMMAND, "run", env, "--dir", run_directory, "--port", "0", "--actors", "1", *SMALL_SETTINGS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            output = ""
            while not (link := re.search(r"http://127\.0\.0\.1:\d+/label/[\w-]+/", output)):
                line = process.stdout.readline()
                assert line, output
                output += line
            yield link[0]
        finally:
            process.terminate()
            output += process.stdout.read()
        assert "The networks see" in output and "have no names" not in output


@contextmanager
def start_in_process_run(env, run_directory, rng):
    """Yield the labeling link."""
    get_cli_output("init", env, "--dir", run_directory, *SMALL_SETTINGS)
    with closing(InProcessRun(RunLocation.from_directory(run_directory), None, {}, rng)) as run:
        run.learner.step()
        run.fill_queue()
        with run.serve_labeling() as base_url:
            yield run.create_link(base_url)


def find_policy(run_directory):
    with suppress(freshrl.FreshError):
        return freshrl.load_policy(run_directory)


@pytest.mark.parametrize("env", re.findall(r"^freshrl run (\S+)$", RECIPES, re.M))
def test_recipe_gives_a_clip_stores_a_label_and_loads_a_policy(env, run_directory, rng, monkeypatch):
    monkeypatch.chdir(run_directory.parent)
    for name in "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    for name, text in re.findall(r"```toml\n# (\S+)\n(.*?)```", RECIPES, re.S):
        Path(name).write_text(text)
    if env.startswith("LunarLander") and not importlib.util.find_spec("Box2D"):  # `dev` cannot build Box2D
        [install_command] = re.findall(r"^pip .*box2d.*$", RECIPES, re.M)
        assert install_command in run_cli("run", env).stderr
        return

    start_run = start_whole_run if env in WHOLE_RUN_ENVS else start_in_process_run
    with start_run(env, run_directory, rng) as link, httpx.Client(timeout=120) as client:
        base_url, token = link.rstrip("/").split("/label/")
        client.base_url, client.headers["Authorization"] = f"{base_url}/api/", f"Bearer {token}"
        task = wait_until(lambda: client.post("tasks").raise_for_status().json(), timeout_seconds=180)
        clip_path, question = f"clips/{task['clip']}", task["questions"][0]
        sprite_sheet = client.get(f"{clip_path}/pictures").raise_for_status().content
        answer_path = f"{clip_path}/steps/{question['step']}/{question['kind']}"
        client.put(answer_path, json={"verdict": "good"}).raise_for_status()
        policy = wait_until(lambda: find_policy(run_directory))

    # More than two colors, because the unused cells of a sprite sheet are black.
    assert len(np.unique(cv2.imdecode(np.frombuffer(sprite_sheet, np.uint8), cv2.IMREAD_GRAYSCALE))) > 2
    with closing(RunLocation.from_directory(run_directory).open_database()) as database:
        assert read_status(policy.manifest, database).labels == 1
    spec = policy.manifest.env
    user_env = make_raw_env(spec.model_copy(update={"arguments": {"frameskip": 1}}) if is_atari(spec.env_id) else spec)
    with closing(policy.wrap(user_env)) as wrapped_env:
        action = policy(wrapped_env.reset(seed=0)[0])
        assert wrapped_env.action_space.contains(action)
        wrapped_env.step(action)

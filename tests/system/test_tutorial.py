"""Runs the code blocks of docs/own-environment.md verbatim, then trains PPO on the run's shaped reward."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
from stable_baselines3 import PPO

import freshrl

TUTORIAL = (Path(__file__).parents[2] / "docs/own-environment.md").read_text("utf-8")


def test_tutorial_trains_an_agent_and_shapes_ppo_rewards(tmp_path, monkeypatch):
    for name, code in re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", TUTORIAL, re.S):
        (tmp_path / name).write_text(code)
    [commands] = re.findall(r"```sh\n(.*?)```", TUTORIAL, re.S)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    process = subprocess.run(["sh", "-e", "-c", commands], capture_output=True, text=True, timeout=400)
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout.splitlines()[-1])["mean"] > 0.6  # a random policy scores about 0.1

    monkeypatch.syspath_prepend(tmp_path)
    shaped_env = freshrl.shape_rewards(gymnasium.make("ferry:Ferry-v0", size=20), "runs/ferry", weight=1)
    ppo = PPO("MultiInputPolicy", shaped_env, n_steps=512, learning_rate=1e-3, gamma=0.5, seed=0).learn(4096)
    env, is_closer = gymnasium.make("ferry:Ferry-v0", size=20), []
    for seed in range(200):
        observation, info = env.reset(seed=seed)
        next_info = env.step(ppo.predict(observation, deterministic=True)[0])[-1]
        is_closer.append(abs(next_info["way"]).sum() < abs(info["way"]).sum())
    assert np.mean(is_closer) > 0.8  # a random policy gives 0.5

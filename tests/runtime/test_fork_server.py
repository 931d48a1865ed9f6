import json
import os
import subprocess
import sys

import pytest

from command_line import run_cli
from freshrl.contracts.errors import FreshError
from freshrl.runtime.fork_server import Command, ForkServer

PROBE_MODULE = """
import json, os, random, numpy
print(json.dumps([random.random(), numpy.random.random(), os.getpgid(0)]))
"""
PRELOAD_SCRIPT = """
import importlib, json, sys, psutil
from freshrl.runtime.fork_server import PRELOADED_MODULES
import freshrl.runtime.launcher
launcher_imports_torch = "torch" in sys.modules
for name in PRELOADED_MODULES:
    importlib.import_module(name)
import torch
process = psutil.Process()
print(json.dumps({
    "launcher_imports_torch": launcher_imports_torch,
    "thread_count": process.num_threads(),
    "open_files": process.open_files(),
    "is_cuda_initialized": torch.cuda.is_initialized(),
    "modules": sorted({"mujoco", "OpenGL", "pygame", "torch._dynamo"} & set(sys.modules)),
}))
"""


def test_children_have_their_own_random_streams_and_process_groups(tmp_path):
    (tmp_path / "probe.py").write_text(PROBE_MODULE)
    first, second = (json.loads(run_cli("init", "probe:Env-v0", cwd=tmp_path).stdout.splitlines()[0]) for _ in range(2))
    assert not set(first) & set(second)


def test_only_the_server_imports_torch_and_it_stays_fork_safe():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-c", PRELOAD_SCRIPT], env=environment, stderr=subprocess.PIPE)
    assert json.loads(output) == {
        "launcher_imports_torch": False,
        "thread_count": 1,
        "open_files": [],
        "is_cuda_initialized": False,
        "modules": [],
    }


def test_failed_import_is_reported(tmp_path, monkeypatch, capfd):
    (tmp_path / "typer.py").write_text("raise ImportError('damaged installation')")
    monkeypatch.syspath_prepend(tmp_path)
    expected_message = "cannot start learner: the fork server exited with status 1"
    with ForkServer() as server, pytest.raises(FreshError, match=expected_message):
        server.start_process(Command("learner", ["--version"], {}, {}, 0))
    assert "damaged installation" in capfd.readouterr().err

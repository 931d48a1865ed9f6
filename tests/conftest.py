import logging
import os
from contextlib import suppress
from pathlib import Path

import hypothesis
import pytest
import torch
from playwright.sync_api import Error, sync_playwright

import local_servers
from command_line import cli_fork_server
from freshrl.networks.device import initialize_process
from freshrl.runs.location import RunLocation
from in_process_run import InProcessRun

with suppress(ImportError):
    import triton  # noqa: F401 (ONNX export and PPO import it, which crashes once Mesa has loaded its own LLVM)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"CI allows no skipped test: {report.longrepr}"
    return report


def pytest_sessionfinish():
    cli_fork_server.stop()


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """Unset the backend variables, so that no test connects to a server configured in the developer's shell."""
    for name in list(os.environ):
        if name.startswith(("FRESHRL_", "AWS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(str(Path(__file__).parent / name) for name in ("", "support")))


@pytest.fixture(autouse=True)
def rng(request):
    needs_gpu = bool(request.node.get_closest_marker("gpu"))
    if needs_gpu and not torch.cuda.is_available():
        pytest.skip("no CUDA device is available")
    torch.backends.cudnn.deterministic = True
    return initialize_process(threads=1, seed=[0], gpu=needs_gpu)


@pytest.fixture(scope="session")
def server_bin_directory():
    if not local_servers.are_servers_installed():
        pytest.skip("the servers are not installed; `make test` fetches them")
    return local_servers.CONDA_PREFIX / "bin"


@pytest.fixture(scope="session")
def servers(server_bin_directory):
    with local_servers.run_servers() as running_servers:
        yield running_servers


@pytest.fixture
def server_environment(servers, monkeypatch):
    for name, value in servers.environment.items():
        monkeypatch.setenv(name, value)
    return servers.environment


@pytest.fixture
def disable_torch_tracing(monkeypatch):
    """pytest's log handlers would enable torch's structured trace, which slows an export several times."""
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "addHandler", lambda handler: None)


@pytest.fixture
def run_directory(tmp_path):
    """On the shared servers a run is identified by its directory name, so the name is unique per test."""
    return tmp_path / f"run-{os.urandom(4).hex()}"


@pytest.fixture(params=["embedded", "deployed"])
def run_location(request, run_directory):
    """Parametrizes a test over the embedded and the deployed backends."""
    if request.param == "deployed":
        request.getfixturevalue("server_environment")
    run_directory.mkdir()
    return RunLocation.from_directory(run_directory)


@pytest.fixture
def make_run(run_directory, rng):
    runs = []

    def create_run(env_id="toy_envs:ContextualBandit-v0", **settings):
        runs.append(InProcessRun(RunLocation.from_directory(run_directory), env_id, settings, rng))
        return runs[-1]

    yield create_run
    for run in runs:
        run.close()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=local_servers.find_system_chromium())
        except Error as error:
            pytest.skip(f"Chromium is not available; `make test` fetches it. {error.message[:200]}")
        yield chromium
        chromium.close()

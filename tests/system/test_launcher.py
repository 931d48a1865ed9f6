"""Launches from Python, in this process and in a child process."""

import signal
from functools import partial

import httpx
import psutil
import pytest

from freshrl.contracts.errors import FreshError
from freshrl.runs.create import create_run
from freshrl.runtime.launch_options import LaunchCallbacks, LaunchOptions
from freshrl.runtime.launch_process import LaunchProcess
from freshrl.runtime.launcher import label_run, launch_run

TOY_ENV = "toy_envs:Rewarded-v0"


def get_signal_handlers():
    return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]


def test_launch_restores_signal_handlers_and_can_be_repeated(run_directory, tmp_path, capfd):
    expected_handlers = get_signal_handlers()
    launch = partial(
        launch_run,
        TOY_ENV,
        run_directory,
        callbacks=LaunchCallbacks(on_links=lambda _: signal.raise_signal(signal.SIGTERM)),
    )
    with pytest.raises((FreshError, FileNotFoundError), match=r"absent\.zip"):
        launch(LaunchOptions(port=0, start_from=tmp_path / "absent.zip"))
    with pytest.raises(FreshError, match="stopped by SIGTERM"):
        launch(LaunchOptions(port=0, raise_on_signal=True))
    assert launch(LaunchOptions(port=0)).steps == 0
    assert get_signal_handlers() == expected_handlers
    assert capfd.readouterr().out == ""


def test_launch_process_returns_links_and_final_status(run_directory):
    create_run(TOY_ENV, run_directory)
    with LaunchProcess(partial(label_run, run_directory, port=0)) as launch:
        links = launch.wait_for_links()
        assert links.owner_url.startswith(f"{links.base_url}/owner/")
        assert httpx.get(links.label_url, timeout=60).status_code == 200
        services = psutil.Process(launch.pid).children(recursive=True)
        launch.process.terminate()
        assert launch.wait_for_result().updates == 0
    assert len(services) == 4 and not any(service.is_running() for service in services)


def test_launch_process_raises_the_error_of_the_child(run_directory):
    with LaunchProcess(partial(label_run, run_directory)) as launch, pytest.raises(FreshError, match="is not a run"):
        launch.wait_for_links()

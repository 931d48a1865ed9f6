"""`freshrl.train` with real services. Each launch is stopped early, because a whole run is slow."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import gymnasium as gym
import psutil
import pytest

import freshrl
from toy_envs import ContextualBanditEnv

TOY_ENV = "toy_envs:Rewarded-v0"


def get_process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)]
    return handlers, dict(os.environ)


def get_open_resources():
    """Descriptors, child processes and threads. Those of earlier tests may be released at any time."""
    descriptors = set()
    for path in Path("/dev/fd").iterdir():
        with suppress(OSError):
            descriptors.add((path.name, path.stat().st_ino))
    return {*descriptors, *psutil.Process().children(recursive=True), *threading.enumerate()}


def test_importing_the_api_loads_neither_torch_nor_gymnasium():
    code = "import sys; from freshrl import *; print({'torch', 'gymnasium'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_callback_ends_training_in_another_thread_and_nothing_is_left(run_directory, capfd):
    expected_state, calls, services = get_process_state(), [], set()
    earlier_resources = get_open_resources()

    def stop_at_second_call(status):
        calls.append((threading.current_thread(), status.updates))
        services.update(set(psutil.Process().children(recursive=True)) - earlier_resources)
        return len(calls) < 2

    with ThreadPoolExecutor(1) as executor:
        thread = executor.submit(threading.current_thread).result()
        run = executor.submit(
            freshrl.train,
            lambda: ContextualBanditEnv(),
            run_directory,
            seed=3,
            settings={"learner.batch": 16, "learner": {"wait_for_fnn": True}},
            env_options={"actions": ["RED", "GREEN", "BLUE"]},
            port=0,
            callbacks=[stop_at_second_call],
            progress=False,
        ).result()

    assert calls == [(thread, 0)] * 2 and not run.was_interrupted
    assert len(services) >= 5 and not any(service.is_running() for service in services)
    assert get_process_state() == expected_state and get_open_resources() <= earlier_resources
    assert [line.split(":")[0] for line in capfd.readouterr().out.splitlines()] == ["Label here", "Watch here"]
    settings = run.get_settings()
    assert (settings["seed"], settings["learner"]["batch"], settings["learner"]["wait_for_fnn"]) == (3, 16, True)
    assert "GREEN" in (run_directory / "store/manifest.json").read_text()
    assert run.get_labels() == []
    with pytest.raises(freshrl.FreshError, match="pass it again as `env=`"):
        freshrl.open_run(run_directory).evaluate()
    with pytest.raises(freshrl.FreshError, match="pass it again as `env=`"):
        freshrl.train(TOY_ENV, run_directory)
    with pytest.raises(freshrl.FreshError, match="not env='CartPole-v1'"):
        freshrl.open_run(run_directory, env="CartPole-v1")


def test_keyboard_interrupt_returns_the_run_of_a_locally_registered_id(run_directory, monkeypatch, capfd):
    spec = gym.envs.registration.EnvSpec("Local-v0", lambda render_mode: ContextualBanditEnv(render_mode))
    spec.entry_point.metadata = ContextualBanditEnv.metadata
    monkeypatch.setitem(gym.registry, spec.id, spec)
    run = freshrl.train(
        spec.id,
        run_directory,
        settings={"learner.wait_for_fnn": True},
        port=0,
        callbacks=lambda _: signal.raise_signal(signal.SIGINT),
    )
    assert run.was_interrupted and run.get_status().game == spec.id
    assert f"Stopped at {run.get_status().steps:,} steps" in capfd.readouterr().out


def test_error_in_the_env_function_has_its_traceback(run_directory):
    def create_broken_env():
        raise ValueError("no simulator license")

    with pytest.raises(freshrl.FreshError, match="no simulator license") as error:
        freshrl.train(create_broken_env, run_directory, port=0)
    assert "in create_broken_env" in error.value.__notes__[0]
    assert not run_directory.exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"env": ContextualBanditEnv()}, "env has type ContextualBanditEnv"),
        ({"env": lambda lock=threading.Lock(): None}, "cannot pickle the env function.*lock"),  # noqa: B008
        ({"env": lambda: None, "run_directory": None}, "run_directory is required"),
        ({"teacher": 3}, "teacher has type int"),
        ({"labels": 10}, "needs teacher="),
        ({"minutes": 0}, "minutes"),
        ({"single_process": True, "minutes": 1}, "^`single_process` needs `steps`, and excludes `minutes`$"),
        ({"allow_other_env": True}, "^`allow_other_env` .* needs `start_from`$"),
        ({"env_options": {"wrappers": [gym.Wrapper]}, "single_process": True, "steps": 1}, "env_options has a value"),
        ({"steps": 2.5}, "steps"),
        ({"callbacks": [None]}, "callbacks"),
        ({"settings": {"labeling.strategy": lambda: None}}, "importable module"),
    ],
)
def test_invalid_argument_is_named_and_creates_nothing(run_directory, arguments, expected):
    with pytest.raises(freshrl.FreshError, match=expected):
        freshrl.train(**{"env": TOY_ENV, "run_directory": run_directory} | arguments)
    assert not run_directory.exists()


def test_single_process_calls_the_callers_own_functions(run_directory):
    created_envs = []

    def create_env():
        created_envs.append(ContextualBanditEnv())
        return created_envs[-1]

    train = partial(freshrl.train, run_directory=run_directory, steps=10**6, single_process=True, score=False, port=0)
    settings = {"learner.wait_for_fnn": True}
    run = train(create_env, settings=settings, callbacks=lambda _: signal.raise_signal(signal.SIGINT))
    assert created_envs and run.was_interrupted
    assert not train(create_env, callbacks=lambda _: False).was_interrupted
    with pytest.raises(freshrl.FreshError, match=r"env has observations \{'vector': \(4,\)\}.*\(5,\)"):
        train(lambda: gym.make("CartPole-v1"))

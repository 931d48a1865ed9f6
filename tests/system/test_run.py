"""`freshrl run` and `freshrl label`, as real processes."""

import json
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import av
import gymnasium
import httpx
import psutil
import pytest

import freshrl
from command_line import CLI_COMMAND, get_cli_output, get_cli_status, run_cli
from freshrl.contracts.artifacts import FnnHeader
from freshrl.runs.location import RunLocation
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.run_status import read_status
from polling import wait_until

TOY_ENV = "toy_envs:Rewarded-v0"


def read_label_link(process):
    return re.search(r"http://127\.0\.0\.1:\d+/label/\S+", process.stdout.readline() + process.stdout.readline())[0]


@contextmanager
def start_run(run_directory, *arguments):
    """Yields the process, its labeling link, and a function that reads the run's status."""
    process = subprocess.Popen(
        [*CLI_COMMAND, "run", "--dir", run_directory, *arguments], stdout=subprocess.PIPE, text=True
    )
    try:
        link = read_label_link(process)
        location = RunLocation.from_directory(run_directory)
        yield process, link, partial(read_status, location.read_manifest(), location.open_database())
    finally:
        process.kill()
        process.wait()


def find_services(process):
    """The running service processes, by name."""
    [fork_server] = psutil.Process(process.pid).children()
    return {child.name(): child for child in fork_server.children() if child.name() != "teacher"}


def has_exited(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:  # it was reaped between the two calls
        return True


def have_exited(processes):
    return all(map(has_exited, processes))


def test_run_survives_killed_services_stops_on_sigint_and_resumes(run_directory, subtests):
    """The subtests share one Atari run, which is slow to start."""
    arguments = "bowling", "--teacher=scripted", "--labels=60", "--set=actor.validation_episodes=2"
    with start_run(run_directory, *arguments) as (process, link, get_status):
        wait_until(lambda: get_status().fnn_version and get_status().updates, 120)
        with subtests.test("a second command is locked out"):
            assert "already running" in run_cli("run", "bowling", "--dir", run_directory).stderr
        with subtests.test("killed services are restarted"):
            services = find_services(process)
            assert set(services) == {"actor-1", "learner", "fnn-trainer", "labeling"}
            assert services["learner"].nice() > services["actor-1"].nice() == psutil.Process().nice()
            for service in services.values():
                service.kill()
            assert httpx.get(link, timeout=60).status_code == 200
            step_count = get_status().steps
            wait_until(lambda: get_status().labels == 60 and get_status().steps > step_count + 3000, 120)
        services = find_services(process)
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=120)[0]
    with subtests.test("SIGINT stops all processes and prints a score"):
        assert process.returncode == 0 and have_exited(services.values())
        assert output.count("was restarted") == 4 and "Score" in output
        assert not any("Traceback" in path.read_text() for path in run_directory.glob("logs/*"))
    with subtests.test("the video is in color"), av.open(re.search(r"Video: (.+)", output)[1]) as video:
        assert next(video.decode(video=0)).to_ndarray(format="rgb24").std(axis=2).mean() > 20
    with subtests.test("the run resumes in a renamed directory"):
        new_directory = run_directory.rename(run_directory.with_name("renamed"))
        old_status = get_cli_status(new_directory)
        options = "--dir", new_directory, "--steps", old_status["steps"] + 7000, "--unscored"
        assert "Resuming" in get_cli_output("run", "bowling", *options)
        new_status = get_cli_status(new_directory)
        assert new_status["labels"] == old_status["labels"] == 60
        assert all(new_status[name] > old_status[name] for name in ("steps", "updates", "policy_version", "seconds"))


def test_loaded_policy_scores_the_same_as_evaluate(make_run, run_directory):
    """The policy is untrained, and the environment's episodes are short under any policy."""
    run = make_run("ALE/MsPacman-v5")
    weights = run.learner.trainer.ema_network.state_dict()
    weights["encoder.inputs.image.scale"] *= 100  # otherwise the biases select the same action on every step
    weights["encoder.inputs.image.mean"] += 80
    run.learner.trainer.update_count = 1
    run.learner.close()
    evaluation_future = ThreadPoolExecutor(1).submit(
        get_cli_output, "evaluate", run_directory, "--episodes", 1, "--seed", 1, "--json"
    )
    policy = freshrl.load_policy(run_directory)
    env = policy.wrap(gymnasium.make("ALE/MsPacman-v5", frameskip=1, repeat_action_probability=0))
    observation, _ = env.reset(seed=1)
    score, is_done, actions = 0, False, set()
    while not is_done:
        assert env.observation_space.contains(observation)
        actions.add(action := policy(observation))
        observation, reward, terminated, truncated, _ = env.step(action)
        score, is_done = score + reward, terminated or truncated
    evaluation = json.loads(evaluation_future.result())
    assert evaluation["scores"] == [evaluation["mean"]] == [score] and score > 0 and len(actions) > 1


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_services_exit_with_the_launcher(run_directory, signal_number):
    with start_run(run_directory, TOY_ENV, "--actors", "2") as (process, _, get_status):
        wait_until(lambda: get_status().updates, 120)
        services = psutil.Process(process.pid).children(recursive=True)
        assert len(services) == 6  # with the fork server
        process.send_signal(signal_number)
        wait_until(lambda: have_exited(services))
    assert list(run_directory.glob("store/checkpoint/*"))


def test_run_survives_a_killed_fork_server(run_directory):
    with start_run(run_directory, TOY_ENV, "--port=0") as (process, link, get_status):
        wait_until(lambda: get_status().steps, 120)
        [fork_server], old_services = psutil.Process(process.pid).children(), find_services(process)
        fork_server.kill()
        wait_until(lambda: have_exited(old_services.values()))
        step_count = get_status().steps
        wait_until(lambda: get_status().steps > step_count, 120)
        assert httpx.get(link, timeout=60).status_code == 200
        assert find_services(process).keys() == old_services.keys()


def test_crash_loop_ends_the_run_with_the_service_error(run_directory):
    process = run_cli("run", "toy_envs:AlwaysFailing-v0", "--dir", run_directory)
    assert process.returncode == 1 and "Traceback" not in process.stderr
    expected = "actor-1 keeps failing: freshrl: the environment raised RuntimeError('simulated step failure')"
    assert expected in process.stderr


def test_bundle_of_a_deleted_run_starts_a_run_with_another_preset(make_run, run_directory, tmp_path):
    run = make_run("bowling")
    run.fill_queue()
    labeler = run.create_labeler()
    while task := run.task_queue.lease_task(labeler):
        for step, action in enumerate(task.actions[:10]):
            run.submit_answer(labeler, task.clip, step, "action", "good" if action == 2 else "bad")
        run.task_queue.finish_task(labeler, task.clip)
    label_count = run.labeler_repository.get_answer_counts().labels
    bundle_path, new_directory = tmp_path / "labels.zip", tmp_path / "new"
    assert f"{label_count} answers" in get_cli_output("labels", "export", run_directory, bundle_path)
    shutil.rmtree(run_directory)

    arguments = ["bowling", "--preset", "paper", "--start-from", bundle_path]
    arguments += ["--set=fnn.first_labels=10", "--set=fnn.updates_per_answer=0.1", "--set=learner.warmup_steps=500"]
    with start_run(new_directory, *arguments) as (_, _, get_status):
        wait_until(lambda: get_status().fnn_version and get_status().updates, 180)
    fnn = ArtifactSeries(RunLocation.from_directory(new_directory).open_store(), "fnn", FnnHeader).read_latest()
    assert (fnn.header.action_labels, fnn.arrays["encoder.inputs.image.mean"].shape) == (label_count, (1, 4, 84, 84))
    assert f"0 added, 0 changed, {label_count} left" in get_cli_output("labels", "import", new_directory, bundle_path)


def test_label_trains_the_fnn_but_not_the_agent(run_directory):
    get_cli_output("init", TOY_ENV, "--dir", run_directory)
    process = subprocess.Popen([*CLI_COMMAND, "label", run_directory], stdout=subprocess.PIPE, text=True)
    try:
        base_url, token = re.fullmatch(r"(\S+)/label/(\S+)/", read_label_link(process)).groups()
        client = httpx.Client(base_url=f"{base_url}/api", headers={"Authorization": f"Bearer {token}"}, timeout=60)
        task = wait_until(lambda: client.post("tasks").json())
        client.put(f"clips/{task['clip']}/steps/0/action", json={"verdict": "good"}).raise_for_status()
        wait_until(lambda: list(run_directory.glob("store/fnn/*.safetensors")))
    finally:
        process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0
    status = get_cli_status(run_directory)
    assert (status["labels"], status["updates"]) == (1, 0)

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from command_line import get_cli_output
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader
from freshrl.contracts.errors import FreshError
from freshrl.contracts.score_format import format_score
from freshrl.runs.location import RunLocation
from freshrl.runtime.launch_options import LaunchCallbacks, LaunchOptions
from freshrl.runtime.launcher import launch_run
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.studies.summaries import summarize_and_group_runs

ENV, TEACHER = "seeded_envs:SeededBandit-v0", "toy_envs:teacher"
STEPS, LABELS = 2500, 52
SETTINGS = {
    "actor.envs": 4,
    "learner.warmup_steps": 100,
    "learner.samples_per_step": 2,
    "learner.validation_seconds": 1,
    "actor.validation_episodes": 8,
}


def train_in_process(run_directory, seed):
    """Returns the messages of the launch."""
    options = LaunchOptions(single_process=True, steps=STEPS, teacher=TEACHER, max_labels=LABELS, port=0)
    callbacks = LaunchCallbacks(on_message=(messages := []).append)
    launch_run(ENV, run_directory, options, SETTINGS | {"seed": seed}, callbacks=callbacks)
    return messages


def read_weights(run_directory):
    store = RunLocation.from_directory(run_directory).open_store()
    series = {"policy": PolicyHeader, "best": PolicyHeader, "fnn": FnnHeader}
    return {
        name: np.concatenate(
            [array.ravel() for _, array in sorted(ArtifactSeries(store, name, header).read_latest().arrays.items())]
        ).tobytes()
        for name, header in series.items()
    }


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("single-process") / "run"
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in "FRESHRL_BUS", "FRESHRL_STORE", "FRESHRL_DATABASE":
            monkeypatch.delenv(name, raising=False)
        return run_directory, train_in_process(run_directory, seed=1)


def test_same_seed_gives_the_same_weights_in_another_process(trained_run, run_directory):
    options = f"--single-process --steps {STEPS} --teacher {TEACHER} --labels {LABELS} --port 0 --seed 1".split()
    assignments = [f"--set={name}={value}" for name, value in SETTINGS.items()]
    output = get_cli_output("run", ENV, "--dir", run_directory, *options, *assignments)
    assert read_weights(run_directory) == read_weights(trained_run[0])
    assert next(message for message in trained_run[1] if message.startswith("Score")) in output
    status = RunLocation.from_directory(run_directory).get_status()
    assert status == RunLocation.from_directory(trained_run[0]).get_status()
    assert status.labels == LABELS and status.updates > 0 and status.fnn_version > 1
    base_url = output.partition("Label here: ")[2].partition("/label/")[0]
    assert get_cli_output("invite", run_directory).startswith(f"{base_url}/label/") and ":8750" not in base_url


def test_another_seed_gives_other_weights(trained_run, run_directory):
    train_in_process(run_directory, seed=2)
    expected_weights = read_weights(trained_run[0])
    assert all(weights != expected_weights[name] for name, weights in read_weights(run_directory).items())


def test_tensorboard_has_losses_accuracy_and_trust(trained_run):
    events = EventAccumulator(str(trained_run[0] / "tensorboard")).Reload()
    expected_tags = "learner/loss feedback/fnn_loss feedback/fnn_accuracy feedback/trust score/validation"
    assert set(events.Tags()["tensors"]) >= set(expected_tags.split())


def test_report_has_the_final_score_without_evaluating_again(trained_run):
    [summary] = summarize_and_group_runs([trained_run[0]], on_message=pytest.fail)
    assert any(message.startswith(f"Score: {format_score(summary.evaluation)} ") for message in trained_run[1])


@pytest.mark.parametrize("limits", [{}, {"steps": 1, "minutes": 1}, {"steps": 1, "actor_count": 2}])
def test_options_that_depend_on_timing_are_refused(limits):
    with pytest.raises(FreshError, match="--single-process needs --steps"):
        LaunchOptions(single_process=True, **limits)


def test_unscored_launch_announces_no_score(run_directory):
    options = LaunchOptions(single_process=True, steps=1, port=0, has_final_score=False)
    callbacks = LaunchCallbacks(on_message=(messages := []).append, should_stop=lambda _: True)
    launch_run(ENV, run_directory, options, callbacks=callbacks)
    assert messages[-1] == "Validating the last policy (Ctrl-C skips this)"

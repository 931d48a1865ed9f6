import json
import re
from itertools import product

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from command_line import get_cli_output
from freshrl.contracts.errors import FreshError
from freshrl.runs.location import RunLocation
from freshrl.studies.config import BUILT_IN_STUDIES, load_trials
from freshrl.studies.runner import run_study

STUDY_TOML = """
game = "toy_envs:Rewarded-v0"
steps = 3000
seeds = [1]
teacher = "toy_envs:teacher"
labels = 40
label_once = true
[cells]
"<i>cell</i>" = { learner.n_step = 2 }
"""


def test_study_runs_resumes_and_writes_its_report(tmp_path, browser, subtests):
    config_path, output_directory = tmp_path / "grid.toml", tmp_path / "study"
    config_path.write_text(STUDY_TOML)
    assert "Run 1 of 1" in get_cli_output("study", config_path, "--dir", output_directory)
    config_path.write_text(STUDY_TOML.replace("[1]", "[1, 2]"))
    output = get_cli_output("study", config_path, "--dir", output_directory, "--jobs", 2)
    assert re.findall(r"Run \d of \d", output) == ["Run 2 of 2"]
    run_directories = sorted(output_directory.glob("*-[12]"))
    statuses = [RunLocation.from_directory(directory).get_status() for directory in run_directories]
    assert [status.labels for status in statuses] == [40, 40]

    with subtests.test("TensorBoard scalars"):
        events = EventAccumulator(str(run_directories[0] / "tensorboard")).Reload()
        last_event = events.Tensors("feedback/labels")[-1]
        assert (last_event.step, make_ndarray(last_event.tensor_proto)) == (statuses[0].steps, 40)
        assert 0 <= make_ndarray(events.Tensors("score/validation")[-1].tensor_proto) <= 25

    page, requested_urls = browser.new_page(), []
    page.on("request", lambda request: request.url.startswith("data:") or requested_urls.append(request.url))
    with subtests.test("the report is escaped and self-contained"):
        scores = [json.loads((directory / "evaluation.json").read_text())["mean"] for directory in run_directories]
        page.goto((output_directory / "report.html").as_uri())
        mean_row = page.locator("table").first.locator("tr").last.inner_text().split("\t")
        assert mean_row[:4] == ["<i>cell</i>", "mean", "", f"{sum(scores) / 2:.1f}"]
        assert page.evaluate("document.images[0].naturalWidth") > 0
        assert page.locator("video").count() == 1
        assert len(requested_urls) == 1

    with subtests.test("`freshrl report` groups runs by label source and settings"):
        get_cli_output("init", "toy_envs:Rewarded-v0", "--dir", tmp_path / "new")
        get_cli_output("report", *run_directories, tmp_path / "new", "--out", tmp_path / "all.html")
        page.goto((tmp_path / "all.html").as_uri())
        expected = ["labels: simulated (toy_envs:teacher), learner.n_step: 2"] * 3 + ["labels: none, learner.n_step: 5"]
        assert page.locator("table").first.locator("td:first-child").all_inner_texts() == expected

    config_path.write_text(STUDY_TOML.replace("n_step = 2", "n_step = 3"))
    with pytest.raises(FreshError, match="n_step is 2, not 3"):
        run_study(str(config_path), output_directory)


def get_cell_values(trials, *names):
    return {trial.cell: tuple(trial.overrides.get(name) for name in names) for trial in trials}


def test_built_in_studies_match_the_papers_and_share_runs(tmp_path):
    studies = {name: load_trials(config_path, tmp_path) for name, config_path in BUILT_IN_STUDIES.items()}
    expected_cell_counts = {"feedback": 3, "heads": 4, "thresholds": 4, "exploration": 9}
    assert {name: len(trials) // 3 for name, trials in studies.items()} == expected_cell_counts
    assert get_cell_values(studies["feedback"], "shaping.lambda_a", "shaping.lambda_s", "learner.imitation") == {
        "reference": (None, None, 1),
        "actions only": (None, 0, 1),
        "states only": (0, None, 0),
    }
    assert get_cell_values(studies["heads"], "fnn.action_heads", "fnn.state_heads") == {
        "1 head": (1, 1),
        "5 heads": (5, 5),
        "reference": (None, None),
        "20 heads": (20, 20),
    }
    assert get_cell_values(studies["thresholds"], "shaping.beta_a", "shaping.beta_s") == {
        "no gate": (100, 100),
        "reference": (1, 0.02),
        "(1, 0.2)": (1, 0.2),
        "(0.5, 0.02)": (0.5, 0.02),
    }
    assert {
        (trial.env, trial.overrides["learner.update"], trial.overrides["seed"]) for trial in studies["exploration"]
    } == set(product(["bowling", "skiing", "Pendulum-v1"], ["ordinary", "expected", "surrogate"], [1, 2, 3]))

    names = "algorithm", "discount", "n_step", "target_period"
    assert {
        (trial.env, *(trial.overrides[f"learner.{name}"] for name in names))
        for trials in studies.values()
        for trial in trials
    } == {("bowling", "dqn", 0.95, 1, 200), ("skiing", "dqn", 0.95, 1, 200), ("Pendulum-v1", "ddpg", 0.95, 1, 200)}

    trials = studies["feedback"] + studies["heads"] + studies["thresholds"]
    [bundle_path] = {trial.label_job.bundle_path for trial in trials}
    assert {(trial.options.start_from, trial.options.teacher) for trial in trials} == {(bundle_path, None)}
    launches = {(trial.run_directory, trial.env, frozenset(trial.overrides.items()), trial.options) for trial in trials}
    assert len({trial.run_directory for trial in trials}) == len(launches) == 27


@pytest.mark.parametrize(
    ("cell", "expected_message"),
    [("typo = { learner.nstep = 2 }", r"did you mean learner\.n_step"), ('"<I>CELL</I>" = {}', "would share")],
)
def test_invalid_cell_is_reported_before_any_trial_starts(tmp_path, cell, expected_message):
    (config_path := tmp_path / "grid.toml").write_text(STUDY_TOML + cell)
    with pytest.raises(FreshError, match=expected_message):
        run_study(str(config_path), tmp_path / "study")
    assert not (tmp_path / "study").exists()

"""The chart's study Job: its manifest on a real API server, and a pod's command on real servers."""

import os

import pytest

from command_line import get_cli_output
from freshrl.contracts.errors import FreshError
from freshrl.runs.location import RunLocation
from freshrl.studies.config import load_trials
from freshrl.studies.runner import report_study, run_label_job, run_shard

STUDY_TOML = """
game = "toy_envs:Rewarded-v0"
steps = 300
seeds = [1]
labels_from = "{source_name}"
[cells]
small = {{ actor = {{ envs = 4, validation_episodes = 2 }}, learner.warmup_steps = 100 }}
"""


def find_study_job(resources):
    [job] = [resource for resource in resources if resource["metadata"]["name"] == "demo-study-1"]
    return job


def test_a_pod_trains_from_the_label_set_of_another_and_a_third_machine_reports(
    server_environment, make_run, render_chart, tmp_path
):
    source = make_run("toy_envs:Rewarded-v0")
    source.fill_queue()
    source.label_queue_correctly(source.create_labeler())
    name = f"study-{os.urandom(4).hex()}"
    study = {"name": name, "shards": 2, "file": STUDY_TOML.format(source_name=source.location.run_directory.name)}
    resources = render_chart(servers={"secret": "mine"}, study=study)
    [config_map] = [resource for resource in resources if resource["metadata"]["name"] == "demo-game"]
    (config_path := tmp_path / "study.toml").write_text(config_map["data"]["study.toml"])
    output_directory = tmp_path / "owner" / name
    with pytest.raises(FreshError, match="1 of the study's 1 runs are incomplete"):
        report_study(str(config_path), output_directory)

    [trial] = load_trials(config_path, tmp_path / "evicted-pod" / name)
    run_label_job(trial.label_job)
    label_count = source.location.get_status().labels
    source.fill_queue()
    source.label_queue_correctly(source.create_labeler())
    run_shard(str(config_path), output_directory, shard_index=1, shard_count=2)
    assert RunLocation.from_directory(trial.run_directory).find_manifest() is None

    [container] = find_study_job(resources)["spec"]["template"]["spec"]["containers"]
    arguments = (
        argument.replace("/tmp/", f"{tmp_path}/pod/").replace("/etc/freshrl/game", str(tmp_path))
        for argument in container["args"]
    )
    get_cli_output(*(argument.replace("$(JOB_COMPLETION_INDEX)", "0") for argument in arguments))
    assert 0 < RunLocation.from_directory(trial.run_directory).get_status().labels == label_count
    assert label_count < source.location.get_status().labels

    report_study(str(config_path), output_directory).write(output_directory / "report.html")
    assert "<video" in (output_directory / "report.html").read_text()
    pod_evaluation, owner_evaluation = (
        (tmp_path / machine / name / trial.run_directory.name / "evaluation.json").read_text()
        for machine in ("pod", "owner")
    )
    assert pod_evaluation == owner_evaluation


def test_a_study_file_needs_a_name_and_a_shard_index_needs_enough_shards(render_chart, tmp_path):
    with pytest.raises(ValueError, match=r"set study\.name"):
        render_chart(servers={"secret": "mine"}, study={"file": "steps = 1"})
    with pytest.raises(FreshError, match=r"expected an index in \[0, --shards=2\)"):
        run_shard("heads", tmp_path, shard_index=2, shard_count=2)

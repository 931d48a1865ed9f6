import csv
import re
import tomllib

import pytest

from freshrl.contracts.errors import FreshError
from freshrl.contracts.settings import Settings
from freshrl.runs.create import create_run
from freshrl.runs.labels import export_run_labels, import_run_labels
from freshrl.runs.location import RunLocation
from freshrl.runs.overrides import apply_overrides, flatten_settings
from freshrl.runs.settings_template import format_run_settings_toml

ENV = "toy_envs:ContextualBandit-v0"


@pytest.fixture
def write_env_file(tmp_path):
    def write_file(text, env_id=ENV):
        (path := tmp_path / "env.toml").write_text(f'id = "{env_id}"\n{text}')
        return str(path)

    return write_file


@pytest.fixture
def labeled_run(make_run):
    """It has one answer, whose `better` is the action after the one taken."""
    run = make_run()
    run.fill_queue()
    task = run.task_queue.lease_task(owner := run.create_labeler())
    run.better_action = (task.actions[0] + 1) % 3
    run.submit_answer(owner, task.clip, 0, "action", "bad", better=run.better_action)
    return run


def export_better_names(run_directory, path):
    export_run_labels(run_directory, path)
    return [row["better"] for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())]


def test_changed_setting_is_stored_with_its_step_count(make_run, run_directory):
    run, messages = make_run(), []
    run.run_stats.add_chunk("chunks/a.zst", 500, [])
    create_run(ENV, run_directory, {"shaping.lambda_a": "0.5"}, on_message=messages.append)
    manifest = create_run(ENV, run_directory, on_message=messages.append)
    assert manifest.settings.shaping.lambda_a == 0.5
    assert [message.partition(" (")[0] for message in messages] == [
        "shaping.lambda_a changed from 0.2 to 0.5 at 500 steps"
    ]
    assert [manifest.revert_shaping(steps).settings.shaping.lambda_a for steps in (500, 501)] == [0.2, 0.5]
    text = format_run_settings_toml(manifest)
    assert messages[0] in text
    assert apply_overrides(flatten_settings(tomllib.loads(text)), Settings()) == manifest.settings


def test_refused_change_stores_nothing(run_directory):
    manifest, location = create_run(ENV, run_directory), RunLocation.from_directory(run_directory)
    with pytest.raises(FreshError, match=re.escape("fixed: learner.discount is 0.99, not 0.5")):
        create_run(ENV, run_directory, {"learner.learning_rate": 1, "learner.discount": 0.5})
    with location.lock(), pytest.raises(FreshError, match="already running"):
        create_run(ENV, run_directory, {"learner.learning_rate": 1})
    assert location.read_manifest() == manifest


def test_renamed_actions_keep_their_labels(labeled_run, write_env_file, run_directory, tmp_path):
    export_run_labels(run_directory, tmp_path / "old.csv")
    create_run(write_env_file('actions = ["a", "b", "c"]\ninstructions = "Follow the light."'), run_directory)
    env_spec = create_run(ENV, run_directory).env  # the id's defaults undo no edit
    assert (env_spec.actions, env_spec.instructions) == (["a", "b", "c"], "Follow the light.")
    assert import_run_labels(run_directory, tmp_path / "old.csv") == (0, 0, 1)
    assert export_better_names(run_directory, tmp_path / "new.csv") == ["abc"[labeled_run.better_action]]


def test_reordering_is_refused_even_in_two_edits(write_env_file, run_directory):
    create_run(write_env_file('actions = ["a", "b", "c"]'), run_directory)
    create_run(write_env_file('actions = ["x", "y", "z"]'), run_directory)
    for actions in ["y", "x", "z"], ["b", "a", "c"]:
        with pytest.raises(FreshError, match="not reordered"):
            create_run(write_env_file(f"actions = {actions}"), run_directory)


def test_other_atari_subset_is_refused(write_env_file, run_directory):
    create_run(write_env_file('actions = ["NOOP", "UP"]', "ALE/Freeway-v5"), run_directory)
    with pytest.raises(FreshError, match=re.escape("actions=['NOOP', 'UP'], not ['NOOP', 'DOWN']")):
        create_run(write_env_file('actions = ["NOOP", "DOWN"]', "ALE/Freeway-v5"), run_directory)


def test_labels_carry_over_to_the_same_spaces_on_request(labeled_run, write_env_file, run_directory, tmp_path):
    export_run_labels(run_directory, bundle_path := tmp_path / "labels.zip")
    create_run(write_env_file('actions = ["a", "b", "c"]', "toy_envs:Rewarded-v0"), tmp_path / "same")
    with pytest.raises(FreshError, match="--other-env"):
        import_run_labels(tmp_path / "same", bundle_path)
    assert import_run_labels(tmp_path / "same", bundle_path, allow_other_env=True).added == 1
    assert export_better_names(tmp_path / "same", tmp_path / "same.csv") == ["abc"[labeled_run.better_action]]
    create_run("CartPole-v1", tmp_path / "different")
    with pytest.raises(FreshError, match="observation_shapes"):
        import_run_labels(tmp_path / "different", bundle_path, allow_other_env=True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("learner.gamma", "learner.discount"),
        ("lr", "learner.learning_rate or fnn.learning_rate"),
        ("fnn.batch_size", "fnn.batch"),
        ("buffer_size", "learner.replay_steps"),
        ("learner.n_envs", "actor.envs"),
    ],
)
def test_hint_knows_the_names_of_other_libraries(name, expected):
    with pytest.raises(FreshError, match=re.escape(f"did you mean {expected}?")):
        apply_overrides({name: 1}, Settings())


def test_labels_carry_over_to_a_run_with_other_vector_offsets(labeled_run, run_directory, tmp_path):
    export_run_labels(run_directory, bundle_path := tmp_path / "labels.zip")
    manifest = RunLocation.from_directory(run_directory).read_manifest()
    env_spec = manifest.env.model_copy(update={"vector_offsets": [5000.0] * 5})
    RunLocation.from_directory(tmp_path / "new").create(env_spec, manifest.settings)
    assert import_run_labels(tmp_path / "new", bundle_path).added == 1

import pytest

from freshrl.contracts.errors import FreshError
from freshrl.contracts.presets import get_default_settings
from freshrl.contracts.settings import Settings
from freshrl.envs.config_file import load_env_spec
from freshrl.runs.overrides import apply_overrides, build_settings, collect_overrides
from freshrl.runs.settings_template import format_settings_toml


def load_settings(tmp_path, text, assignments=(), seed=None):
    (tmp_path / "settings.toml").write_bytes(text)
    return apply_overrides(
        collect_overrides("bowling", None, tmp_path / "settings.toml", assignments, seed), Settings()
    )


def test_template_parses_as_the_defaults(tmp_path):
    assert "# None" not in format_settings_toml()
    assert load_settings(tmp_path, format_settings_toml().encode()) == Settings()


def test_assignments_override_a_file_with_bom_and_crlf(tmp_path):
    text = b"\xef\xbb\xbfseed = 1\r\n[Learner]\r\nBatch = 8\r\nn_step = 2\r\n"
    settings = load_settings(tmp_path, text, ["learner.n_step = 3", "shaping.centre=false"], seed=5)
    assert (settings.seed, settings.learner.batch, settings.learner.n_step, settings.shaping.centre) == (5, 8, 3, False)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (b"[learner]\nbtach = 8", "unknown setting 'learner.btach': did you mean learner.batch?"),
        (b"discount = 0.9", "did you mean learner.discount?"),
        (b"learner.discount = nan", "bad value nan for learner.discount"),
        (b"learner.discount = '0,9'", "bad value '0,9' for learner.discount"),
        (b"learner.replay_steps = 1000", "replay_steps must be at least"),
        (b"learner:\n  batch: 8", "line 1"),
    ],
)
def test_error_names_the_invalid_setting(tmp_path, text, expected_message):
    with pytest.raises(FreshError) as error_info:
        load_settings(tmp_path, text)
    assert expected_message in str(error_info.value)


@pytest.mark.parametrize("env", ["bowling", "toy_envs:Rewarded-v0"])
def test_template_keeps_environment_dependent_defaults(tmp_path, env):
    (path := tmp_path / "settings.toml").write_text(format_settings_toml())
    defaults = get_default_settings(load_env_spec(env))
    assert apply_overrides(collect_overrides(env, None, path, [], None), defaults) == defaults


@pytest.mark.parametrize(("env", "expected_algorithm"), [("CartPole-v1", "dqn"), ("Pendulum-v1", "ddpg")])
def test_the_paper_preset_selects_its_algorithm_by_the_kind_of_action(env, expected_algorithm):
    overrides = collect_overrides(env, "paper")
    settings = build_settings(load_env_spec(env), overrides)
    assert settings.learner.algorithm == expected_algorithm
    assert apply_overrides(overrides, settings) == settings  # so the same command resumes

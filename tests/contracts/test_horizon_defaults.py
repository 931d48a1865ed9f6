"""The discount and the length of returns follow the time limit of an environment that rewards survival."""

import pytest

from freshrl.envs.config_file import load_env_spec
from freshrl.runs.overrides import build_settings


@pytest.mark.parametrize(
    ("text", "discount", "n_step"),
    [
        ('id = "CartPole-v1"', 0.99, 5),
        ('id = "Pendulum-v1"', 0.99, 5),
        ('id = "bowling"', 0.99, 5),
        ('id = "CliffWalking-v1"', 0.99, 5),
        ('id = "FrozenLake-v1"\narguments.max_episode_steps = 20', 0.99, 5),
        ('id = "Pendulum-v1"\narguments.max_episode_steps = 50', 0.99, 5),
        ('id = "CartPole-v1"\narguments.max_episode_steps = 50', 0.96, 2),
        ('id = "CartPole-v1"\narguments.max_episode_steps = 1', 0.9, 1),
        ('id = "highway-fast-v0"', 0.933, 1),
        ('id = "highway-fast-v0"\narguments.config = { duration = 20, policy_frequency = 5 }', 0.98, 5),
    ],
)
def test_defaults_follow_the_time_limit(tmp_path, text, discount, n_step):
    (path := tmp_path / "env.toml").write_text(text)
    learner = build_settings(load_env_spec(str(path)), {}).learner
    assert (learner.discount, learner.n_step) == (discount, n_step)


def test_an_explicit_discount_takes_precedence():
    assert build_settings(load_env_spec("highway-fast-v0"), {"learner.discount": 0.999}).learner.discount == 0.999

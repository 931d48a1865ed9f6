from types import SimpleNamespace

import pytest

from freshrl.runtime.process_specs import create_slow_env_check


@pytest.mark.parametrize(("new_step_count", "expected"), [(1999, True), (2000, False)])
def test_an_environment_is_slow_by_the_steps_of_the_first_seconds_of_this_launch(new_step_count, expected):
    status = SimpleNamespace(seconds=100, steps=50_000)
    is_env_slow = create_slow_env_check(lambda: SimpleNamespace(**vars(status)))
    status.seconds = 114
    assert not is_env_slow()
    status.seconds, status.steps = 115, 50_000 + new_step_count
    assert is_env_slow() == expected
    status.seconds, status.steps = 1000, 60_000
    assert is_env_slow() == expected

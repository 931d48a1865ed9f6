import gymnasium as gym
import pytest

from freshrl.contracts.env_spec import WrapperSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.settings import Settings
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.inspection import inspect_env
from freshrl.inference.state_wrapper import build_gym_spec


def test_shared_spec_omits_the_text_arguments_of_wrappers():
    wrapper = {"id": "gymnasium.wrappers:RecordEpisodeStatistics", "arguments": {"stats_key": "secret"}}
    env_spec = inspect_env("toy_envs:ContextualBandit-v0", wrappers=[WrapperSpec(**wrapper)])
    gym_spec = build_gym_spec(StateSpec(env_spec, Settings().view))
    assert "secret" not in gym_spec.to_json()
    with pytest.raises(FreshError, match="env_wrappers"):
        gym.make(gym_spec)
    env = gym.make(gym_spec, env_wrappers=[wrapper])
    env.reset(seed=0)
    final_info = [env.step(0)[-1] for _ in range(25)][-1]
    assert final_info["secret"]["l"] == 25

import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO, SAC, TD3

from freshrl import FreshError
from freshrl.actor.segment_builder import capture_snapshot
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.raw_env import make_raw_env
from freshrl.teachers.base import resolve_good_actions
from freshrl.teachers.trained_model import ModelTeacher
from in_process_run import make_manifest


def create_env_and_snapshot(kind):
    spec = make_manifest(f"random_policies:Random{kind}-v0").state_spec
    return spec.env, make_raw_env(spec.env), capture_snapshot(EpisodeRunner(spec, seed=0), is_privileged=True)


@pytest.mark.parametrize("kind", ["Vector", "Index", "Image", "FloatImage", "Camera"])
def test_the_model_receives_the_observation_that_the_env_returned(kind):
    spec, env, snapshot = create_env_and_snapshot(kind)
    expected, received = env.reset(seed=0)[0], []

    class RecordingModel:
        observation_space, action_space = env.observation_space, env.action_space

        def predict(self, observation, deterministic):
            received.append(observation)
            return self.action_space.sample(), None

    assert len(resolve_good_actions(ModelTeacher(RecordingModel())(snapshot), spec.actions, spec.action_space)) == 1
    assert received[0] in env.observation_space
    for key in expected if isinstance(expected, dict) else [()]:
        np.testing.assert_allclose(received[0][key], expected[key], atol=0.51 / 255, rtol=0)


@pytest.mark.parametrize(("algorithm", "kind"), [(PPO, "Camera"), (DQN, "Vector"), (SAC, "Torque"), (TD3, "Torque")])
def test_a_state_is_good_if_the_models_value_reaches_min_value(algorithm, kind):
    _, env, snapshot = create_env_and_snapshot(kind)
    model = PPO("MultiInputPolicy", env) if algorithm is PPO else algorithm("MlpPolicy", env, buffer_size=1)
    for name, parameter in model.policy.named_parameters():  # every value becomes its output bias, 3
        torch.nn.init.constant_(parameter, 3 * name.endswith("bias"))
    assert [ModelTeacher(model, min_value=value)(snapshot).good_state for value in (3, 3.1)] == [True, False]


def test_a_model_that_cannot_label_the_run_is_refused():
    _, env, _ = create_env_and_snapshot("Torque")
    model = PPO("MlpPolicy", env)
    with pytest.raises(FreshError, match="but the run observes"):
        ModelTeacher(model)(create_env_and_snapshot("Image")[2])

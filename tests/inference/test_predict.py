import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

from advised_agents import build_target_fnn
from freshrl import FreshError
from freshrl.evaluation.episodes import EpisodeEvaluator
from freshrl.inference.feedback_model import FeedbackModel
from freshrl.inference.policy import Policy
from in_process_run import make_manifest
from random_policies import SPACES, build_random_policy, update_env_spec

ENV_ID = "random_policies:RandomVector-v0"


class ConsecutiveSeeds(gym.Wrapper):
    def __init__(self, env, first_seed):
        super().__init__(env)
        self.next_seed = first_seed

    def reset(self, *, seed=None, options=None):
        self.next_seed += 1
        return self.env.reset(seed=self.next_seed - 1)


def compute_own_scores(policy, episode_count):
    return [result.score for result in EpisodeEvaluator(policy.manifest).run_episodes(policy, range(episode_count))]


def play_episode(env, seed, select_action):
    observation, score, is_done, is_first = env.reset(seed=seed)[0], 0, False, True
    while not is_done:
        observation, reward, is_done, *_ = env.step(select_action(observation, is_first))
        score, is_first = score + reward, False
    return score


@pytest.fixture
def policy():
    return build_random_policy(make_manifest(ENV_ID))


@pytest.mark.parametrize("kind", sorted(SPACES.keys() - {"Nested"}))  # Stable-Baselines3 takes no nested space
def test_stable_baselines_measures_the_same_scores_on_raw_wrapped_and_vectorized_envs(kind):
    policy = build_random_policy(make_manifest(env_id := f"random_policies:Random{kind}-v0"))
    expected = compute_own_scores(policy, 6)
    assert len(set(expected)) > 1
    for wrap in (lambda env: env), policy.wrap:
        envs = [wrap(ConsecutiveSeeds(gym.make(env_id), first_seed)) for first_seed in (0, 0, 3)]
        for env in envs[0], DummyVecEnv([lambda env=env: env for env in envs[1:]]):
            scores, _ = evaluate_policy(policy, env, 6, return_episode_rewards=True, warn=False)
            assert sorted(scores) == pytest.approx(sorted(expected), abs=1e-3)


def test_a_batch_of_nested_observations_with_text_gets_the_actions_of_single_ones():
    policy = build_random_policy(make_manifest(env_id := "random_policies:RandomNested-v0"))
    envs = gym.make_vec(env_id, 4)
    actions, _ = policy.predict(envs.reset(seed=0)[0])
    assert actions in envs.action_space
    expected = [policy.predict(gym.make(env_id).reset(seed=seed)[0], episode_start=True)[0] for seed in range(4)]
    assert np.array_equal(actions, expected)


def test_a_caller_that_never_passes_the_state_back_keeps_its_history(policy):
    env, expected = gym.make(ENV_ID), compute_own_scores(policy, 8)
    assert play_episode(env, 0, lambda observation, _: policy.predict(observation)[0]) == expected[0]

    def select_action(observation, is_first):
        return policy.predict(observation, episode_start=is_first)[0]

    assert [play_episode(env, seed, select_action) for seed in range(8)] == expected


def test_no_state_starts_an_episode_for_a_caller_that_passes_the_state_back(policy):
    env, state = gym.make(ENV_ID), None

    def select_action(observation, is_first):
        nonlocal state
        action, state = policy.predict(observation, None if is_first else state)
        return action

    assert [play_episode(env, seed, select_action) for seed in range(8)] == compute_own_scores(policy, 8)


def test_a_raw_atari_observation_gets_an_action_of_the_emulator_and_a_wrapped_one_an_index_of_the_subset():
    manifest = make_manifest("bowling")
    manifest = update_env_spec(manifest, actions=["DOWN", "UP"], mirror=None)
    policy, env = build_random_policy(manifest), gym.make("ALE/Bowling-v5", frameskip=1)
    state, _ = policy.wrap(env).reset(seed=0)
    action, _ = policy.predict(env.unwrapped.ale.getScreenRGB())
    assert env.unwrapped.get_action_meanings()[action] == ["DOWN", "UP"][policy(state)]


def test_a_run_without_stored_spaces_reads_them_from_its_env():
    manifest = make_manifest(env_id := "random_policies:RandomCamera-v0")
    manifest = update_env_spec(manifest, observation_space=None, action_space=None)
    policy, env = build_random_policy(manifest), gym.make(env_id)
    assert [play_episode(env, 0, lambda observation, _: policy.predict(observation)[0])] == compute_own_scores(
        policy, 1
    )


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ((np.zeros(5),), r"has shape \(5,\); expected shape \(4,\)"),
        (((np.zeros(4), {}),), "is a tuple of unequal items"),
        ((np.full(4, np.nan),), "NaN"),
        ((np.zeros((2, 4)), None, [True] * 3), "episode_start has 3 values"),
        ((np.zeros(4), True), "state is invalid"),
        (({"frames": np.zeros(4), "past_actions": np.zeros(8)},), r"observation\['frames'\] has shape \(4,\)"),
    ],
)
def test_invalid_arguments_are_named(policy, arguments, expected_message):
    with pytest.raises(FreshError, match=expected_message):
        policy.predict(*arguments)


def test_the_fnn_gives_probabilities_only_for_the_kinds_of_labels_that_it_was_trained_on():
    manifest, observations = make_manifest(), np.eye(3, 5)
    model = FeedbackModel(manifest, build_target_fnn(manifest, action_offset=1))
    probabilities = model.predict(observations)
    assert probabilities.action_good == pytest.approx(np.eye(3)[[1, 2, 0]], abs=0.01)
    assert probabilities.action_confidence.tolist() == [1, 1, 1] and probabilities.state_good is None

    model = FeedbackModel(manifest, build_target_fnn(manifest, good_target=2))
    assert [round(model.predict(observation).state_good) for observation in observations] == [0, 0, 1]
    env = Policy(manifest, model.fnn).wrap(gym.make("toy_envs:ContextualBandit-v0"))
    state, info = env.reset(seed=0)
    assert round(model.predict(state).state_good) == (info["light"] == 2) and model.predict(state).action_good is None

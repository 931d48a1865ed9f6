"""Scores a policy by the FNN, to break ties in the environment's score, or in its place if the reward is hidden."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, pstdev

from freshrl.contracts.array_dict import ArrayDict
from freshrl.contracts.experience import to_action_indices
from freshrl.contracts.serialization import Array
from freshrl.feedback.network import FeedbackNetwork
from freshrl.feedback.prediction import predict_gated
from freshrl.feedback.reward_shaper import RewardShaper
from freshrl.feedback.shaping import r_a, r_s
from freshrl.inference.policy import Policy
from freshrl.networks.inputs import NetworkInputs

SIGNIFICANT_STANDARD_ERRORS = 2


class FeedbackScorer:
    """Acts as `policy`, and records the feedback reward of each step of episodes of up to `max_steps`."""

    def __init__(self, policy: Policy, fnn: FeedbackNetwork, max_steps: int) -> None:
        self._policy, self._fnn, self._settings = policy, fnn, policy.manifest.settings.shaping
        self._shaper, self._max_steps = RewardShaper(policy.manifest.state_spec, self._settings, fnn), max_steps
        self._rewards_by_episode: dict[int, list[float]] = defaultdict(list)
        self._returns_by_episode: dict[int, float] = defaultdict(float)

    def select_actions(self, states: ArrayDict, episode_indices: Sequence[int] = ()) -> Array:
        actions, settings, x = self._policy.select_actions(states), self._settings, NetworkInputs(states)
        prediction, parts = predict_gated(self._fnn, x, settings), self._shaper.list_parts()
        rewards = settings.lambda_a * r_a(to_action_indices(actions), prediction) + settings.lambda_s * r_s(prediction)
        rewards += self._shaper.compute_part_reward([part for part in parts if part.is_advice], x, actions)
        step_rewards = self._shaper.compute_part_reward([part for part in parts if not part.is_advice], x, actions)
        for index, reward, step_reward in zip(episode_indices, rewards.tolist(), step_rewards.tolist(), strict=True):
            self._rewards_by_episode[index].append(reward)
            self._returns_by_episode[index] += step_reward
        return actions

    def get_episode_scores(self) -> list[float]:
        """The mean reward of a step.

        Good and bad labels say nothing of an episode's length, so their mean is over the steps taken. The reward of
        comparisons is 0 after a termination, so its mean is over `max_steps`.
        """
        return [
            fmean(rewards) + self._returns_by_episode[index] / self._max_steps
            for index, rewards in sorted(self._rewards_by_episode.items())
        ]


def is_significantly_lower(scores: Sequence[float], reference_scores: Sequence[float]) -> bool:
    """A paired test on episodes with the same seeds."""
    deficits = [reference - score for score, reference in zip(scores, reference_scores, strict=True)]
    return fmean(deficits) > SIGNIFICANT_STANDARD_ERRORS * pstdev(deficits) / math.sqrt(len(deficits))

"""Samples n-step transitions from the replay buffer, with rewards shaped by the current FNN."""

from typing import NamedTuple

import numpy as np

from freshrl.agents.advice import ACTION_REWARD, ADVISED_ACTION, predict_advised_action
from freshrl.agents.losses import compute_n_step_return
from freshrl.contracts.array_dict import ArrayDict
from freshrl.contracts.experience import Chunk, to_action_indices
from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import Settings
from freshrl.contracts.state_spec import StateSpec
from freshrl.feedback.network import FeedbackNetwork
from freshrl.feedback.prediction_cache import PredictionCache, RowCache
from freshrl.feedback.reward_normalizer import RewardNormalizer
from freshrl.feedback.reward_shaper import RewardShaper
from freshrl.feedback.shaping import compute_shaped_reward, r_e
from freshrl.networks.inputs import NetworkInputs
from freshrl.replay.buffer import NStepIndices, ReplayBuffer


class Transitions(NamedTuple):
    """`TrainingBatch` and `Agent.compute_targets` describe the fields."""

    s_tm1: ArrayDict
    advice_tm1: ArrayDict
    """Further inputs for `s_tm1`."""
    a_tm1: Array
    greedy: Array
    r_t: Array
    discount_t: Array
    s_t: NetworkInputs
    fnn_action: Array
    fnn_weight: Array


class TransitionSampler:
    """If `is_advised`, a return has two terms: the environment's, and that of the feedback on states and pairs."""

    def __init__(self, spec: StateSpec, settings: Settings, *, is_advised: bool = False) -> None:
        self._spec, self._learner_settings, self._shaping_settings = spec, settings.learner, settings.shaping
        self._is_advised = is_advised
        self.replay = ReplayBuffer(spec, settings.learner.replay_steps)
        self.predictions = PredictionCache(self.replay, RewardShaper(spec, settings.shaping), spec.action_count)
        self.reward_normalizer = RewardNormalizer(settings.learner.discount)
        self._part_rewards = RowCache(self.replay)
        self._advised_actions = RowCache(self.replay, (spec.action_count + 1,) if spec.env.bounds else ())

    def add_chunk(self, key: str, chunk: Chunk) -> list[str]:
        """Returns the keys of the evicted chunks."""
        rows, evicted_keys = self.replay.add(key, chunk)
        self.predictions.invalidate_rows(rows, chunk.frames)
        self._invalidate_caches(rows)
        return evicted_keys

    def add_reward_statistics(self, chunk: Chunk) -> None:
        self.reward_normalizer.add_rewards(r_e(chunk.reward[chunk.is_transition], self._shaping_settings))

    def set_feedback_network(self, fnn: FeedbackNetwork, label_count: int) -> None:
        self.predictions.set_shaper(RewardShaper(self._spec, self._shaping_settings, fnn, label_count))
        self._invalidate_caches(slice(None))

    def sample(self, count: int, rng: np.random.Generator) -> Transitions:
        settings, replay = self._learner_settings, self.replay
        indices = replay.get_n_step_indices(replay.sample(count, rng), settings.n_step)
        first_rows, last_rows = indices.rows[:, 0], indices.rows[:, -1]
        s_tm1, s_t = replay.get_states(first_rows), NetworkInputs(replay.get_states(last_rows))
        prediction = self.predictions.get_predictions(first_rows, NetworkInputs(s_tm1))
        last_prediction = self.predictions.get_predictions(last_rows, s_t)
        r_feedback = self.compute_feedback_rewards(indices, (s_tm1, s_t.states) if settings.n_step == 1 else None)
        rewards, terminated = replay.reward[indices.rows[:, :-1]], replay.terminated[indices.rows[:, :-1]]
        is_return_ended = terminated | replay.is_life_lost[indices.rows[:, :-1]]
        if self._is_advised:
            r_env = self.reward_normalizer.scale * r_e(rewards, self._shaping_settings)
            env_return = compute_n_step_return(r_env, indices.is_valid, is_return_ended, settings.discount)
            # Feedback on states is at most 0, so ending its return would reward losing a life.
            feedback_return = compute_n_step_return(r_feedback, indices.is_valid, terminated, self._feedback_discount)
            r_t, discount_t = np.stack([env_return, feedback_return], -1)
            s_t.extend({ACTION_REWARD: last_prediction.action_reward} | self._get_advised_actions(last_rows))
        else:
            shaped_rewards = compute_shaped_reward(rewards, r_feedback, self._shaping_settings)
            r_t, discount_t = compute_n_step_return(
                shaped_rewards, indices.is_valid, is_return_ended, settings.discount
            )
        return Transitions(
            s_tm1=s_tm1,
            advice_tm1={ACTION_REWARD: prediction.action_reward} | self._get_advised_actions(first_rows)
            if self._is_advised
            else {},
            a_tm1=_to_loss_dtype(replay.action[first_rows]),
            greedy=_to_loss_dtype(replay.greedy[first_rows]),
            r_t=r_t,
            discount_t=discount_t,
            s_t=s_t,
            fnn_action=prediction.action,
            fnn_weight=np.float32(self.predictions.shaper.decay) * prediction.is_action_confident,
        )

    def compute_feedback_rewards(
        self, indices: NStepIndices, states: tuple[ArrayDict, ArrayDict] | None = None
    ) -> Array:
        """For each step [B, N]. `states` are those before and after, if the caller has them."""
        replay, predictions = self.replay, self.predictions
        rows, next_rows = indices.rows[:, :-1], indices.rows[:, 1:]
        # For an advised agent, r_a is an input of the network.
        get_predictions = predictions.get_state_predictions if self._is_advised else predictions.get_predictions
        rewards = predictions.shaper.compute_reward(
            to_action_indices(replay.action[rows.ravel()]).reshape(rows.shape),
            get_predictions(rows),
            get_predictions(next_rows),
            predictions.is_stationary[next_rows],
            lambda: states or (replay.get_states(rows.ravel()), replay.get_states(next_rows.ravel())),
        )
        if parts := predictions.shaper.list_parts(include_advice=not self._is_advised):
            rewards += self._part_rewards.get_values(
                rows, lambda x, stale_rows: predictions.shaper.compute_part_reward(parts, x, replay.action[stale_rows])
            )
        return rewards

    @property
    def _feedback_discount(self) -> float:
        """A labeled state is good for what follows from it, but a part's reward is only that of its own step."""
        settings, has_step_reward = self._learner_settings, self.predictions.shaper.list_parts(include_advice=False)
        return max(settings.discount, settings.feedback_discount) if has_step_reward else settings.feedback_discount

    def _get_advised_actions(self, rows: Array) -> ArrayDict:
        fnn = self.predictions.shaper.fnn
        if not self._spec.env.bounds:
            return {}
        if not (fnn and fnn.has_action_labels):
            return {ADVISED_ACTION: np.zeros((len(rows), self._spec.action_count + 1), np.float32)}
        return {
            ADVISED_ACTION: self._advised_actions.get_values(
                rows, lambda x, _: predict_advised_action(fnn, x).cpu().numpy()
            )
        }

    def _invalidate_caches(self, rows: slice) -> None:
        for cache in self._part_rewards, self._advised_actions:
            cache.invalidate_rows(rows)


def _to_loss_dtype(actions: Array) -> Array:
    """`torch.gather` requires int64 indices."""
    return actions.astype(np.int64) if actions.ndim == 1 else actions

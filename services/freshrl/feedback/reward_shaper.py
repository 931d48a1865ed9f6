"""Every term that feedback adds to the reward, for the learner and for `shape_rewards`."""

from collections.abc import Callable

import numpy as np
import torch

from freshrl.contracts.array_dict import ArrayDict, compare_rows, count_rows, get_frames, index_arrays
from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import ShapingSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.feedback.network import FeedbackNetwork
from freshrl.feedback.part import FeedbackPart
from freshrl.feedback.prediction import GatedPrediction, predict_gated
from freshrl.feedback.shaping import compute_decay, compute_feedback_reward, detect_movement, find_repeated_frames
from freshrl.networks.device import to_tensor
from freshrl.networks.inputs import TensorDict


class RewardShaper:
    """`label_count` is the number of labels that `fnn` was trained on."""

    def __init__(
        self, spec: StateSpec, settings: ShapingSettings, fnn: FeedbackNetwork | None = None, label_count: int = 0
    ) -> None:
        self._spec, self._settings, self.fnn = spec, settings, fnn
        self._penalizes_standstill = spec.env.keep_moving and settings.standstill_charge > 0
        self.decay = compute_decay(label_count, settings)

    def find_stationary_frames(self, frames: ArrayDict) -> Array:
        """For consecutive frames [T, ...], where the standstill penalty applies. -> [T]"""
        if self._penalizes_standstill:
            return find_repeated_frames(self._spec.crop_to_playfield(frames))
        return np.zeros(count_rows(frames), bool)

    def find_stationary_states(self, states: ArrayDict) -> Array:
        """Where the standstill penalty applied to the step that led to a state. -> [B]"""
        if self._penalizes_standstill and self._spec.stack_size > 1:
            stacks = self._spec.crop_to_playfield(get_frames(states))
            return compare_rows(index_arrays(stacks, np.s_[:, -2]), index_arrays(stacks, np.s_[:, -1]))
        return np.zeros(count_rows(states), bool)

    def predict(self, x: TensorDict, is_stationary: Array) -> GatedPrediction:
        """Requires an FNN. Its action is ignored in a stationary state, where it could outweigh the penalty."""
        assert self.fnn
        prediction = predict_gated(self.fnn, x, self._settings)
        return prediction._replace(
            is_action_confident=prediction.is_action_confident & ~is_stationary,
            action_reward=prediction.action_reward[:, : self._spec.action_count] * ~is_stationary[:, None],
        )

    def list_parts(self, *, include_advice: bool = True) -> list[FeedbackPart]:
        return [part for part in self.fnn.list_parts() if include_advice or not part.is_advice] if self.fnn else []

    @torch.inference_mode()
    def compute_part_reward(self, parts: list[FeedbackPart], x: TensorDict, action: Array) -> Array:
        """The decayed sum of the reward terms of `parts`, for taking `action` in the states `x`. -> [B]"""
        rewards = (part.compute_reward(x, to_tensor(action), self._settings).cpu().numpy() for part in parts)
        return self.decay * sum(rewards, np.zeros(len(action), np.float32))

    def compute_reward(
        self,
        action: Array,
        s_t: GatedPrediction,
        s_tp1: GatedPrediction,
        is_stationary_tp1: Array,
        get_states: Callable[[], tuple[ArrayDict, ArrayDict]],
    ) -> Array:
        """The decayed λ_a r_a + λ_s r_s, less the standstill penalty, in the shape of `action`.

        `get_states` returns the `action.size` states before and after the steps. It is called only if the penalty
        against cycling is enabled.
        """
        settings, is_moving = self._settings, np.ones(action.shape, bool)
        if settings.still_below:
            before, after = (self._spec.crop_to_playfield(get_frames(states)) for states in get_states())
            is_moving = detect_movement(before, after, settings.still_below).reshape(action.shape)
        reward = self.decay * compute_feedback_reward(action, s_t, s_tp1, settings, is_moving)
        shaped: Array = reward - settings.standstill_charge * is_stationary_tp1
        return shaped

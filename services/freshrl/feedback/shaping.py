"""The terms of the shaped reward (FRESH, section 3.3), in the paper's symbols. `RewardShaper` combines them."""

import math

import cv2
import numpy as np

from freshrl.contracts.array_dict import ArrayDict, compare_rows, count_rows, index_arrays
from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import ShapingSettings
from freshrl.feedback.prediction import GatedPrediction


def compute_shaped_reward(reward: Array, r_feedback: Array, settings: ShapingSettings) -> Array:
    """Equation 1, where `r_feedback` is λ_a r_a + λ_s r_s."""
    return np.asarray(r_e(reward, settings) + r_feedback, np.float32)


def compute_feedback_reward(
    action: Array,
    s_t: GatedPrediction,
    s_tp1: GatedPrediction,
    settings: ShapingSettings,
    is_moving: Array | bool = True,
) -> Array:
    """λ_a r_a + λ_s r_s. With `settings.centre`, its maximum for this step is subtracted."""
    reward: Array = is_moving * (settings.lambda_a * r_a(action, s_t) + settings.lambda_s * r_s(s_tp1))
    if settings.centre:
        reward -= settings.lambda_a * s_t.is_action_confident + settings.lambda_s * s_tp1.is_state_confident
    return reward


def r_e(reward: Array, settings: ShapingSettings) -> Array:
    """The transformed environment reward. `sqrt` is the transform of Pohlen et al. 2018."""
    if settings.game_reward == "clip":
        reward = np.sign(reward)
    elif settings.game_reward == "sqrt":
        reward = np.sign(reward) * (np.sqrt(np.abs(reward) + 1) - 1)
    return settings.game_weight * reward


def r_a(action: Array, s_t: GatedPrediction) -> Array:
    is_rewarded: Array = (action == s_t.action) & s_t.is_action_confident
    return is_rewarded


def r_s(s_tp1: GatedPrediction) -> Array:
    is_rewarded: Array = s_tp1.is_state_good & s_tp1.is_state_confident
    return is_rewarded


def compute_decay(label_count: int, settings: ShapingSettings) -> float:
    """The factor on λ_a and λ_s."""
    return math.pow(0.5, label_count / settings.half_life_labels) if settings.half_life_labels else 1


def detect_movement(s_t: ArrayDict, s_tp1: ArrayDict, threshold: float) -> Array:
    """The paper's test against cycling, on frame stacks [B, ...]: mean |s_t+1 - s_t| reaches `threshold`. -> [B]"""
    batch_size = count_rows(s_t)
    total_change, element_count = np.zeros(batch_size), 0
    for name in s_t:
        before, after = s_t[name].reshape(batch_size, -1), s_tp1[name].reshape(batch_size, -1)
        total_change += [cv2.norm(*pair, cv2.NORM_L1) for pair in zip(before, after, strict=True)]
        element_count += before.shape[1]
    return total_change >= threshold * element_count


def find_repeated_frames(frames: ArrayDict) -> Array:
    """For consecutive frames [T, ...], whether each equals the previous one. -> [T]"""
    return np.append(False, compare_rows(index_arrays(frames, np.s_[1:]), index_arrays(frames, np.s_[:-1])))

"""The acquisition function of uncertainty sampling, and diverse sampling by it."""

import numpy as np
import torch

from freshrl.contracts.array_dict import ArrayDict, compare_rows, count_rows, index_arrays
from freshrl.contracts.serialization import Array
from freshrl.feedback.network import FeedbackNetwork
from freshrl.feedback.shaping import find_repeated_frames
from freshrl.networks.device import to_tensor
from freshrl.networks.inputs import NetworkInputs

MIN_SCORE = 0.01
"""Keeps some questions on steps that the FNN is certain of, which is how its confident errors are found."""
TEMPERATURE = 2
"""Divides the log-odds of "good", because an FNN that fits all its labels is overconfident.

Dividing every action's logit instead would make a certain step look uncertain if there are many actions.
"""
IDLE_STEPS, IDLE_BONUS = 4, 2
RARE_EFFECT_FRACTION, RARE_EFFECT_BONUS = 0.25, 2
"""An action's effect is rare if it changes the frame in less than this fraction of its steps."""
BATCH_SIZE = 128
SIMILARITY_RADIUS = 0.25
"""Two steps are similar within about this fraction of the mean squared distance between steps' features."""


def find_idle_steps(frames: ArrayDict, steps: Array) -> Array:
    """For each of `steps`, whether the frames `IDLE_STEPS` before and after it are equal."""
    start_indices, end_indices = (
        np.maximum(steps - IDLE_STEPS, 0),
        np.minimum(steps + IDLE_STEPS, count_rows(frames) - 1),
    )
    return compare_rows(index_arrays(frames, start_indices), index_arrays(frames, end_indices))


class EffectStatistics:
    """Counts how often each action changes the frame. Opening a door, say, has an effect only in front of one."""

    def __init__(self, action_count: int) -> None:
        self._effect_counts, self._step_counts = np.zeros(action_count), np.zeros(action_count)

    def record_steps(self, frames: ArrayDict, steps: Array, actions: Array) -> Array:
        """Returns the rarity of each step's effect, in [0, 1]. The last of `frames` counts as having an effect."""
        is_unchanged = np.append(find_repeated_frames(frames)[1:], False)[steps]
        np.add.at(self._effect_counts, actions, ~is_unchanged)
        np.add.at(self._step_counts, actions, 1)
        effect_fractions = self._effect_counts[actions] / self._step_counts[actions]
        rarity: Array = ~is_unchanged * np.maximum(0, 1 - effect_fractions / RARE_EFFECT_FRACTION)
        return rarity.astype(np.float32)


@torch.inference_mode()
def compute_acquisition_scores(
    fnn: FeedbackNetwork, states: ArrayDict, actions: Array, is_idle: Array, effect_rarity: Array
) -> tuple[Array, Array]:
    """The score of a question on each step's action and on its state [steps, 2], and the FNN's features [steps, F].

    A score is the probability of a good or bad answer, times the FNN's uncertainty about which. An idle action that
    the FNN predicts to be good gets a bonus, because an agent that follows the FNN would be stuck there. So does a
    rare effect of an action that it predicts to be bad, because it has mostly seen that action do nothing.
    """
    scores, features = [], []
    for start in range(0, len(actions), BATCH_SIZE):
        rows = slice(start, start + BATCH_SIZE)
        features.append(fnn.encoder(NetworkInputs(index_arrays(states, rows))))
        logits = fnn.apply_heads(features[-1])
        p_by_head = logits.action.softmax(-1).take_along_dim(to_tensor(actions[rows]).long()[:, None, None], 2)[..., 0]
        p_action_good = (p_by_head.logit() / TEMPERATURE).sigmoid().mean(1)
        p_good = torch.stack([p_action_good, logits.state.sigmoid().mean(1)], 1)
        uncertainty = 4 * p_good * (1 - p_good) + MIN_SCORE
        uncertainty[:, 0] += IDLE_BONUS * to_tensor(is_idle[rows]) * p_action_good
        uncertainty[:, 0] += RARE_EFFECT_BONUS * to_tensor(effect_rarity[rows]) * (1 - p_action_good)
        score = (logits.answerability.sigmoid() + MIN_SCORE) * uncertainty
        scores.append(torch.where(fnn.has_labels, score, 1).cpu().numpy())
    return np.concatenate(scores), torch.cat(features).cpu().numpy()


def sample_diverse_indices(
    weights: Array, features: Array, groups: Array, count: int, rng: np.random.Generator
) -> list[int]:
    """Sample in proportion to `weights`, without replacement. The top `count` would be near-duplicates.

    Each sampled index lowers the weights of those in its group that have similar `features`.
    """
    centered = features - features.mean(0)
    squared_norms = np.square(centered).sum(1)
    squared_radius, weights, indices = 2 * SIMILARITY_RADIUS * squared_norms.mean() + 1e-9, weights.copy(), list[int]()
    while len(indices) < count and weights.any():
        indices.append(index := int(rng.choice(len(weights), p=weights / weights.sum())))
        group_indices = np.flatnonzero(groups == groups[index])
        squared_distances = (
            squared_norms[group_indices] + squared_norms[index] - 2 * (centered[group_indices] @ centered[index])
        )
        weights[group_indices] *= np.clip(squared_distances / squared_radius, MIN_SCORE, 1)
        weights[index] = 0
    return indices

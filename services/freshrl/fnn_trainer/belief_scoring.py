"""The FNN's belief in a label: a value in [0, 1], which is below 0.5 if the FNN predicts another verdict."""

import numpy as np
import torch
from torch import Tensor

from freshrl.contracts.messages import LabelKind
from freshrl.contracts.serialization import Array
from freshrl.feedback.buffer import ACTION_KINDS, FeedbackBuffer
from freshrl.feedback.comparisons import ComparisonReward, compute_preference_logits
from freshrl.feedback.continuous_actions import BAD_ACTION_RADIUS, ContinuousActionHead
from freshrl.feedback.network import FeedbackNetwork
from freshrl.networks.device import to_tensor
from freshrl.networks.inputs import NetworkInputs

BATCH_ROWS = 256


def list_trained_kinds(fnn: FeedbackNetwork) -> list[LabelKind]:
    is_trained: dict[LabelKind, bool] = dict.fromkeys(ACTION_KINDS, fnn.has_action_labels)
    is_trained |= {"state": bool(fnn.has_labels[1]), "comparison": fnn.find_part(ComparisonReward) is not None}
    return [kind for kind in is_trained if is_trained[kind]]


@torch.inference_mode()
def compute_beliefs(fnn: FeedbackNetwork, buffer: FeedbackBuffer, rows: Array) -> Array:
    """One for each label, in the order of `rows`. That holds all the rows of labels whose kinds are trained."""
    label_indices = np.cumsum(np.diff(buffer["id"][rows], prepend=-1) != 0) - 1
    row_beliefs, is_comparison = np.zeros(len(rows)), buffer.has_kind(["comparison"])[rows]
    for indices in _split_into_batches(np.flatnonzero(~is_comparison)):
        p_good = _predict_good(fnn, buffer, rows[indices]).float().cpu().numpy()
        row_beliefs[indices] = np.where(buffer["vote"][rows[indices]] > 0, p_good, 1 - p_good)
    if is_comparison.any() and (reward := fnn.find_part(ComparisonReward)):
        row_beliefs[is_comparison] = _compute_comparison_beliefs(reward, buffer, rows[is_comparison])
    beliefs: Array = np.bincount(label_indices, row_beliefs) / np.bincount(label_indices)
    return beliefs


def _split_into_batches(rows: Array) -> list[Array]:
    return [rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS)]


def _predict_good(fnn: FeedbackNetwork, buffer: FeedbackBuffer, rows: Array) -> Tensor:
    """A discrete action is compared with the most probable other one, and a continuous one with the predicted one."""
    x, actions = NetworkInputs(buffer.get_states(rows)), to_tensor(buffer.get_actions(rows))
    logits = fnn(x)
    p_good_state: Tensor = logits.state.sigmoid().mean(1)
    if head := fnn.find_part(ContinuousActionHead):
        distance = (head(x) - head.action_scaler(actions)).abs().amax(1)
        p_good_action = 1 / (1 + (distance / BAD_ACTION_RADIUS).square())
    else:
        f, indices = logits.action.softmax(-1).mean(1), to_tensor(buffer["action"][rows])[:, None]
        p_action = f.gather(1, indices)[:, 0]
        p_good_action = p_action / (p_action + f.scatter(1, indices, 0).amax(1))
    return torch.where(to_tensor(buffer["is_state_label"][rows]), p_good_state, p_good_action)


def _compute_comparison_beliefs(reward: ComparisonReward, buffer: FeedbackBuffer, rows: Array) -> Array:
    """For each row, the belief in its label. That in "equal" is 1 where the FNN has no preference."""
    rewards = torch.cat(
        [
            reward(NetworkInputs(buffer.get_states(batch)), to_tensor(buffer.get_actions(batch))).float().cpu()
            for batch in _split_into_batches(rows)
        ]
    )
    starts, lengths = buffer.find_segments(rows)
    mean_rewards = torch.stack([segment.mean(0) for segment in torch.split(rewards, lengths.ravel().tolist())])
    logits = compute_preference_logits(torch.unflatten(mean_rewards, 0, (-1, 2)), torch.tensor(lengths))
    p_first, votes = logits.sigmoid().mean(1).numpy(), buffer["vote"][rows[starts]]
    beliefs = np.select([votes[:, 1] < 0, votes[:, 0] < 0], [p_first, 1 - p_first], 4 * p_first * (1 - p_first))
    return beliefs.repeat(lengths.sum(1))

"""The FNN's predictions after the confidence gates (FRESH, section 3.3)."""

from typing import NamedTuple

import torch
from torch import Tensor

from freshrl.contracts.artifacts import StepPrediction
from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import ShapingSettings
from freshrl.feedback import confidence
from freshrl.feedback.network import FeedbackLogits, FeedbackNetwork
from freshrl.networks.inputs import TensorDict

ACTION_CONFIDENCE = {
    "agreement": confidence.compute_agreement_confidence,
    "index_spread": confidence.compute_index_spread_confidence,
}


class GatedPrediction(NamedTuple):
    """Each field has one row for each state."""

    action: Array
    is_action_confident: Array
    is_state_good: Array
    is_state_confident: Array
    action_reward: Array
    """[states, actions]: the expected λ_a r_a of each action, less the maximum. 0 where the gate is closed."""


@torch.inference_mode()
def predict_gated(fnn: FeedbackNetwork, x: TensorDict, settings: ShapingSettings) -> GatedPrediction:
    return _gate_logits(fnn(x), fnn.has_labels, settings)


def apply_confidence_gates(logits: FeedbackLogits, settings: ShapingSettings) -> tuple[Tensor, Tensor]:
    """c_a > 1 - β_a, and c_s > 1 - β_s."""
    c_a = ACTION_CONFIDENCE[settings.confidence](logits.action.softmax(-1))
    return c_a > 1 - settings.beta_a, confidence.compute_state_confidence(logits.state.sigmoid()) > 1 - settings.beta_s


@torch.inference_mode()
def explain_predictions(fnn: FeedbackNetwork, x: TensorDict, settings: ShapingSettings) -> list[StepPrediction]:
    """The predictions in the form that the owner's page shows."""
    logits = fnn(x)
    f, gated = logits.action.softmax(-1), _gate_logits(logits, fnn.has_labels, settings)
    columns = {
        "actions": f.mean(1).double().round(decimals=3).tolist(),
        "confidence": ACTION_CONFIDENCE[settings.confidence](f).tolist(),
        "action_shapes": gated.is_action_confident.tolist(),
        "state_good": logits.state.sigmoid().mean(1).tolist(),
        "state_shapes": gated.is_state_confident.tolist(),
    }
    return [StepPrediction(**{name: column[row] for name, column in columns.items()}) for row in range(len(f))]


def compute_action_reward(logits: FeedbackLogits, has_labels: Tensor, settings: ShapingSettings) -> Tensor:
    """`GatedPrediction.action_reward` as a tensor, for the ONNX export."""
    return _gate_tensors(logits, has_labels, settings)["action_reward"]


def _gate_logits(logits: FeedbackLogits, has_labels: Tensor, settings: ShapingSettings) -> GatedPrediction:
    tensors = _gate_tensors(logits, has_labels, settings)
    return GatedPrediction(**{name: tensor.cpu().numpy() for name, tensor in tensors.items()})


def _gate_tensors(logits: FeedbackLogits, has_labels: Tensor, settings: ShapingSettings) -> dict[str, Tensor]:
    is_usable = (logits.answerability > 0) & has_labels
    passes_action_gate, passes_state_gate = apply_confidence_gates(logits, settings)
    f, is_action_confident = logits.action.softmax(-1), is_usable[:, 0] & passes_action_gate
    action_reward = settings.lambda_a * is_action_confident[:, None] * f.mean(1)
    return {
        "action": confidence.pred_action(f),
        "action_reward": action_reward - action_reward.amax(1, keepdim=True),
        "is_action_confident": is_action_confident,
        "is_state_good": confidence.pred_state(logits.state.sigmoid()),
        "is_state_confident": is_usable[:, 1] & passes_state_gate,
    }

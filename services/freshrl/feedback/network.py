"""The feedback network (FNN), which predicts labelers' answers (FRESH, figure 2)."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from freshrl.contracts.array_dict import ArrayDict
from freshrl.contracts.settings import FnnSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.feedback.confidence import pred_action
from freshrl.feedback.continuous_actions import ContinuousActionHead
from freshrl.feedback.part import FeedbackPart
from freshrl.feedback.registry import FEEDBACK_PARTS
from freshrl.networks.acceleration.accelerator import Accelerator
from freshrl.networks.encoders import StateEncoder
from freshrl.networks.inputs import TensorDict
from freshrl.networks.weights import load_weights

HEAD_WIDTH = 32


class FeedbackLogits(NamedTuple):
    action: Tensor
    """[B, K_a, actions]. Its softmax is the paper's f_j(s)."""
    state: Tensor
    """[B, K_s]. Its sigmoid is the paper's g_j(s)."""
    answerability: Tensor
    """[B, 2]: that a question on the action, and one on the state, is not answered with "not sure"."""


class FeedbackNetwork(nn.Module):
    """A shared encoder with K_a action heads and K_s state heads, and a part for each other type of feedback."""

    has_labels: Tensor
    """[2]: it was trained on a label on a discrete action, and on a state label. Untrained heads shape no reward."""

    def __init__(self, spec: StateSpec, settings: FnnSettings, accelerator: Accelerator | None = None) -> None:
        """`accelerator` is applied to the parts that are added later."""
        super().__init__()
        self.spec, self.settings, self._accelerator = spec, settings, accelerator
        self.encoder = StateEncoder(spec, mask_outside_playfield=True)
        if settings.history_l1:
            self.encoder.shrink_weights(history=1)  # no initial weight is larger
        self._action_count = max(2, spec.action_count)  # the loss for "bad" needs another action
        feature_count = self.encoder.feature_count
        create_heads = _create_deep_heads if settings.heads == "deep" else _create_linear_heads
        self.action_heads = create_heads(feature_count, settings.action_heads, self._action_count)
        self.state_heads = create_heads(feature_count, settings.state_heads, 1)
        self.answerability_head = nn.Linear(feature_count, 2) if settings.learn_unsure else None
        self.register_buffer("has_labels", torch.zeros(2, dtype=torch.bool))
        self.parts = nn.ModuleDict()

    def forward(self, x: TensorDict) -> FeedbackLogits:
        return self.apply_heads(self.encoder(x))

    def apply_heads(self, features: Tensor) -> FeedbackLogits:
        head = self.answerability_head
        answerability = head(features) if head else features.new_full((features.shape[0], 2), math.inf)
        action_logits = self.action_heads(features).unflatten(1, (-1, self._action_count))
        return FeedbackLogits(action_logits, self.state_heads(features), answerability)

    @property
    def has_action_labels(self) -> bool:
        """`select_actions` was trained."""
        return ContinuousActionHead.name in self.parts if self.spec.env.bounds else bool(self.has_labels[0])

    def select_actions(self, x: TensorDict) -> Tensor:
        if head := self.find_part(ContinuousActionHead):
            return head.action_scaler.to_env_action(head(x))
        return pred_action(self(x).action.softmax(-1))

    def list_parts(self) -> list[FeedbackPart]:
        return cast(list[FeedbackPart], list(self.parts.values()))

    def find_part[P: FeedbackPart](self, part_type: type[P]) -> P | None:
        return cast(P, self.parts[part_type.name]) if part_type.name in self.parts else None

    def add_part[P: FeedbackPart](self, part_type: type[P]) -> P:
        """A newly initialized part, which replaces any of its type."""
        part = self.parts[part_type.name] = part_type(self.spec, self.settings).train(self.training)
        return self._accelerator.apply(part) if self._accelerator else part

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Afterward it has exactly the parts that `state_dict` has."""
        for part_type in FEEDBACK_PARTS:
            is_stored = any(key.startswith(f"parts.{part_type.name}.") for key in state_dict)
            if is_stored and not self.find_part(part_type):
                self.add_part(part_type)
            elif not is_stored and self.find_part(part_type):
                del self.parts[part_type.name]
        return super().load_state_dict(state_dict, strict, assign)


def build_fnn(spec: StateSpec, settings: FnnSettings, weights: ArrayDict | None = None) -> FeedbackNetwork:
    """An accelerated network in evaluation mode, on this process's device."""
    accelerator = Accelerator()
    fnn = accelerator.apply(FeedbackNetwork(spec, settings, accelerator)).eval()
    if weights:
        load_weights(fnn, weights)
    return fnn


def _create_linear_heads(feature_count: int, head_count: int, output_count: int) -> nn.Module:
    return nn.Linear(feature_count, head_count * output_count)


def _create_deep_heads(feature_count: int, head_count: int, output_count: int) -> nn.Module:
    """Three fully connected layers for each head. A grouped 1x1 convolution runs the heads in parallel."""
    width = head_count * HEAD_WIDTH
    return nn.Sequential(
        nn.Linear(feature_count, width),
        nn.BatchNorm1d(width),
        nn.ReLU(),
        nn.Unflatten(1, (width, 1)),
        nn.Conv1d(width, width, 1, groups=head_count),
        nn.BatchNorm1d(width),
        nn.ReLU(),
        nn.Conv1d(width, head_count * output_count, 1, groups=head_count),
        nn.Flatten(),
    )

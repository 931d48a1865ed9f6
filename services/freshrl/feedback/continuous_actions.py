"""Learns the labelers' continuous action from demonstrations, corrections, and good and bad actions.

D is the number of action dimensions. A unit action is scaled to [-1, 1].
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from freshrl.contracts.messages import LabelKind
from freshrl.contracts.settings import FnnSettings, ShapingSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.feedback.buffer import ACTION_KINDS
from freshrl.feedback.part import ActionScaler, FeedbackPart
from freshrl.networks.inputs import TensorDict

HUBER_THRESHOLD = 0.2
"""A larger error has a constant gradient, so the head fits the median action, which a slip does not move."""
BAD_ACTION_RADIUS = 0.3
OUTPUT_RANGE = 1.2
"""Exceeds 1, so that a bound of the action space is reached before the tanh saturates."""


def compute_imitation_loss(predicted: Tensor, unit_action: Tensor, is_good: Tensor) -> Tensor:
    """A good action attracts the prediction, and a bad one repels it within a radius. [B, D], [B, D], [B] -> [B]"""
    attraction = F.smooth_l1_loss(predicted, unit_action, reduction="none", beta=HUBER_THRESHOLD).mean(1)
    repulsion = F.relu(BAD_ACTION_RADIUS - (predicted - unit_action).abs().amax(1))
    return torch.where(is_good, attraction, repulsion)


class ContinuousActionHead(FeedbackPart):
    name, is_advice = "continuous_action", True

    def __init__(self, spec: StateSpec, settings: FnnSettings) -> None:
        super().__init__(spec, settings)
        self.action_scaler = ActionScaler(spec)
        self.head = nn.Linear(self.encoder.feature_count, spec.action_count)

    @staticmethod
    def list_kinds(spec: StateSpec) -> list[LabelKind]:
        return ACTION_KINDS if spec.env.bounds else []

    def forward(self, x: TensorDict) -> Tensor:
        """The unit action [B, D]."""
        return self._compute_outputs(x).clamp(-1, 1)

    def compute_loss(self, x: TensorDict, action: Tensor, columns: TensorDict) -> Tensor:
        losses = compute_imitation_loss(self._compute_outputs(x), self.action_scaler(action), columns["vote"] > 0)
        return (columns["weight"] * losses).mean()

    def compute_reward(self, x: TensorDict, action: Tensor, settings: ShapingSettings) -> Tensor:
        """λ_a r_a, where r_a falls from 1 to 0 with the distance from the predicted action."""
        r_a: Tensor = 1 - (self(x) - self.action_scaler(action)).abs().mean(1) / 2
        return settings.lambda_a * self.label_fraction * (r_a - float(settings.centre))

    def _compute_outputs(self, x: TensorDict) -> Tensor:
        outputs: Tensor = OUTPUT_RANGE * self.head(self.encoder(x)).tanh()
        return outputs

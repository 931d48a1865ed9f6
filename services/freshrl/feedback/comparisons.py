"""Learns a reward r(s, a) from comparisons of two segments (Christiano et al. 2017).

P is the number of pairs, S that of the steps sampled from a segment, and K that of heads.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from freshrl.contracts.messages import LabelKind
from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import FnnSettings, ShapingSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.feedback.buffer import FeedbackBuffer
from freshrl.feedback.part import ActionScaler, FeedbackPart
from freshrl.networks.inputs import TensorDict

BATCH_PAIRS, SAMPLED_STEPS = 16, 8
"""A segment's return is estimated from a few of its steps, which also keeps the heads from memorizing it."""
ERROR_PROBABILITY = 0.07
LOGIT_GAIN = 4
OUTPUT_PENALTY = 0.02
OFFSET_GAIN = 10
"""Lets one parameter change as fast as the sum of a layer's."""
HIDDEN_SIZE = 128


def compute_preference_logits(mean_rewards: Tensor, lengths: Tensor) -> Tensor:
    """The Bradley-Terry log-odds of the first segment. mean_rewards [P, 2, K], lengths [P, 2] -> [P, K]

    A segment that terminated earns 0 for the rest of the other's duration. Comparisons therefore determine whether
    an episode should be ended or prolonged, which those of equally long segments leave open.
    """
    returns = mean_rewards * (lengths / lengths.amax(1, keepdim=True))[..., None]
    return LOGIT_GAIN * (returns[:, 0] - returns[:, 1])


def compute_preference_loss(logits: Tensor, p_first: Tensor) -> Tensor:
    """The cross-entropy for a labeler who errs with `ERROR_PROBABILITY`. logits [P, K], p_first [P] -> [P, K]"""
    predicted = ERROR_PROBABILITY + (1 - 2 * ERROR_PROBABILITY) * logits.sigmoid()
    return -(p_first[:, None] * predicted.log() + (1 - p_first[:, None]) * (1 - predicted).log())


class ComparisonReward(FeedbackPart):
    """Each head's reward is an output that is penalized toward 0, plus an offset that only terminations train."""

    name, update_factor = "comparison", 4
    reward_scale: Tensor

    def __init__(self, spec: StateSpec, settings: FnnSettings) -> None:
        super().__init__(spec, settings)
        self._head_count = min(settings.action_heads, settings.state_heads)  # a label's mask covers these
        self.action_scaler = ActionScaler(spec) if spec.env.bounds else None
        self.state_layer = nn.Linear(self.encoder.feature_count, HIDDEN_SIZE)
        self.action_layer = nn.Linear(spec.action_count, HIDDEN_SIZE, bias=False)
        nn.init.zeros_(self.action_layer.weight)  # the reward depends on the action only as far as labels demand
        self.heads = nn.Linear(HIDDEN_SIZE, self._head_count)
        self.offset = nn.Parameter(torch.zeros(()))
        self.register_buffer("reward_scale", torch.ones(()))

    @staticmethod
    def list_kinds(spec: StateSpec) -> list[LabelKind]:
        return ["comparison"]

    def forward(self, x: TensorDict, action: Tensor) -> Tensor:
        """Each head's reward. -> [B, K]"""
        return self._compute_outputs(x, action) + OFFSET_GAIN * self.offset

    def iterate_batches(self, buffer: FeedbackBuffer, rows: Array, rng: np.random.Generator) -> Iterator[Array]:
        """Each batch is a flattened [P, 2, S], with evenly spaced steps."""
        starts, lengths = (array[..., None] for array in buffer.find_segments(rows))
        while True:
            pairs = rng.integers(len(starts), size=BATCH_PAIRS)
            fractions = (np.arange(SAMPLED_STEPS) + rng.random((BATCH_PAIRS, 2, SAMPLED_STEPS))) / SAMPLED_STEPS
            yield rows[starts[pairs] + (fractions * lengths[pairs]).astype(np.int64)].ravel()

    def compute_loss(self, x: TensorDict, action: Tensor, columns: TensorDict) -> Tensor:
        vote, weight, mask, share = (
            torch.unflatten(columns[name], 0, (-1, 2, SAMPLED_STEPS))[:, :, 0]
            for name in ("vote", "weight", "mask", "share")
        )
        outputs = self._compute_outputs(x, action)
        mean_rewards = torch.unflatten(outputs, 0, (-1, 2, SAMPLED_STEPS)).mean(2) + OFFSET_GAIN * self.offset
        logits = compute_preference_logits(mean_rewards, lengths=0.5 / share)
        losses = compute_preference_loss(logits, p_first=0.5 + (vote[:, 0] - vote[:, 1]) / 4)
        weighted_losses = weight[:, :1] * mask[:, 0, : self._head_count] * losses
        return weighted_losses.mean() + OUTPUT_PENALTY * outputs.square().mean()

    def calibrate(self, x: TensorDict, action: Tensor) -> None:
        """Scales the reward to a mean square of 1. Centering it would change the value of a termination."""
        self.reward_scale.copy_((self(x, action).mean(1).square().mean() + 1e-6).rsqrt())

    def compute_reward(self, x: TensorDict, action: Tensor, settings: ShapingSettings) -> Tensor:
        reward: Tensor = settings.lambda_c * self.reward_scale * self(x, action).mean(1)
        return reward

    def _compute_outputs(self, x: TensorDict, action: Tensor) -> Tensor:
        scaler = self.action_scaler
        encoded_action = scaler(action) if scaler else F.one_hot(action.long(), self.spec.action_count).float()
        outputs: Tensor = self.heads((self.state_layer(self.encoder(x)) + self.action_layer(encoded_action)).relu())
        return outputs

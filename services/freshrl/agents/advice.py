"""What the advised agents share: equation 1 of FRESH as two separate terms, weighted when an action is selected.

An advised network has two values, in its last axis: that of the environment's reward, and that of the feedback on
states and comparisons. Feedback on actions needs no value, because the FNN gives it directly.
"""

import torch
from torch import Tensor, nn

from freshrl.agents.trust import TOP_LEVEL, TRUST_LEVELS
from freshrl.contracts.array_dict import ArrayDict
from freshrl.feedback.continuous_actions import ContinuousActionHead
from freshrl.feedback.network import FeedbackNetwork
from freshrl.networks.inputs import TensorDict

ACTION_REWARD = "action_reward"
"""Key of an input [B, actions]: the expected λ_a r_a of each action, less the maximum."""
ADVISED_ACTION = "advised_action"
"""Key of an input [B, dimensions + 1], for continuous actions: the FNN's action scaled to [-1, 1], and its weight."""
TRUST_LEVEL = "trust_level"
"""Key of an input [B]: indices into `TRUST_LEVELS`. A `TrainingBatch` does not have it."""
SELECTED_LEVEL_KEY = "mixer.selected_level"
FNN_PREFIX = "fnn/"
VARIANCE_UPDATE_RATE = 0.01
MIN_VARIANCE = 1e-12


class TrustMixer(nn.Module):
    """Weights each term by trust, relative to how much it varies between actions, so that no reward scale matters."""

    selected_level: Tensor
    variances: Tensor
    term_weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("selected_level", torch.tensor(TOP_LEVEL))
        self.register_buffer("variances", torch.zeros(2))
        self.register_buffer(
            "term_weights", torch.tensor([(1 - trust, trust) for trust in TRUST_LEVELS]), persistent=False
        )

    def forward(self, terms: Tensor, trust_level: Tensor) -> Tensor:
        """terms [B, N, 2], trust_level [B] -> [B, N]"""
        return (terms * (self.term_weights[trust_level] * (self.variances + MIN_VARIANCE).rsqrt())[:, None]).sum(-1)

    def apply_advice(self, unit_action: Tensor, advised_action: Tensor, trust_level: Tensor) -> Tensor:
        """Moves a continuous action toward the FNN's by trust. unit_action [..., B, D], trust_level [..., B]"""
        weight = self.term_weights[trust_level][..., 1:] * advised_action[:, -1:]
        return unit_action + weight * (advised_action[:, :-1] - unit_action)

    @torch.no_grad()
    def update_variances(self, deviations: Tensor) -> None:
        """deviations [B, N, 2]. A batch that overflows is ignored, as it is by the optimizer."""
        variances = deviations.square().mean((0, 1))
        self.variances.lerp_(variances.where(variances.isfinite(), self.variances), VARIANCE_UPDATE_RATE)


@torch.no_grad()
def predict_advised_action(fnn: FeedbackNetwork, x: TensorDict) -> Tensor:
    """The input `ADVISED_ACTION`, if `fnn.has_action_labels`. Otherwise that input is 0.

    Its weight is the fraction of the labels that are on actions, so the other labels can correct what those show.
    """
    head = fnn.find_part(ContinuousActionHead)
    assert head
    unit_action = head(x)
    return torch.cat([unit_action, head.label_fraction.expand(unit_action.shape[0], 1)], 1)


def get_bootstrap_levels(s_t: TensorDict) -> Tensor:
    """The trust level of the policy that each of the two values is of. -> [2, B]

    The feedback's is always the top level, which therefore keeps exploring what labelers ask for.
    """
    return torch.stack([s_t[TRUST_LEVEL], torch.full_like(s_t[TRUST_LEVEL], TOP_LEVEL)])


def join_policy_weights(network_weights: ArrayDict, fnn_weights: ArrayDict) -> ArrayDict:
    """An advised policy includes its FNN, so that later labels cannot change a policy that was validated."""
    return network_weights | {FNN_PREFIX + name: array for name, array in fnn_weights.items()}


def split_policy_weights(weights: ArrayDict) -> tuple[ArrayDict, ArrayDict]:
    """The inverse of `join_policy_weights`."""
    return (
        {name: array for name, array in weights.items() if not name.startswith(FNN_PREFIX)},
        {name.removeprefix(FNN_PREFIX): array for name, array in weights.items() if name.startswith(FNN_PREFIX)},
    )

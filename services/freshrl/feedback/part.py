"""The interface of a part of the FNN that learns from another type of feedback than the paper's heads do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from freshrl.contracts.messages import LabelKind
from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import FnnSettings, ShapingSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.feedback.buffer import FeedbackBuffer
from freshrl.networks.encoders import StateEncoder
from freshrl.networks.inputs import TensorDict


class FeedbackPart(nn.Module, ABC):
    """Heads on their own encoder, a loss and a reward term. An FNN has a part only while it has labels for it.

    B is the batch size. `action` holds indices [B], or is [B, dimensions] in the environment's units.
    """

    name: ClassVar[str]
    """Its key in `FeedbackNetwork.parts`, and so in stored weights."""
    is_advice: ClassVar[bool] = False
    """If True, its reward term only judges an action, so an advised agent does not learn a value of it."""
    update_factor: ClassVar[float] = 1
    """On `fnn.updates_per_answer`."""

    initial_label_count: Tensor
    """The number of labels at its initialization."""
    label_fraction: Tensor
    """Its labels, as a fraction of all the labels of the FNN."""

    def __init__(self, spec: StateSpec, settings: FnnSettings) -> None:
        super().__init__()
        self.spec, self.settings = spec, settings
        self.encoder = StateEncoder(spec, mask_outside_playfield=True)
        self.register_buffer("initial_label_count", torch.zeros(()))
        self.register_buffer("label_fraction", torch.zeros(()))

    @staticmethod
    @abstractmethod
    def list_kinds(spec: StateSpec) -> list[LabelKind]:
        """The kinds of label that it learns from in this environment."""

    def iterate_batches(self, buffer: FeedbackBuffer, rows: Array, rng: np.random.Generator) -> Iterator[Array]:
        """An endless series of samples of `rows`, each for one call of `compute_loss`."""
        cumulative_shares = buffer["share"][rows].cumsum(dtype=np.float64)
        while True:
            yield rows[cumulative_shares.searchsorted(rng.random(self.settings.batch) * cumulative_shares[-1])]

    @abstractmethod
    def compute_loss(self, x: TensorDict, action: Tensor, columns: TensorDict) -> Tensor:
        """A scalar. `columns` has the buffer's `vote`, `weight`, `mask` and `share` for each row."""

    def calibrate(self, x: TensorDict, action: Tensor) -> None:
        """Called after each training, without gradients, with a sample of the labeled steps."""

    @abstractmethod
    def compute_reward(self, x: TensorDict, action: Tensor, settings: ShapingSettings) -> Tensor:
        """Its term of the shaped reward. -> [B]"""


class ActionScaler(nn.Module):
    """Converts between the environment's continuous actions and unit actions, which are scaled to [-1, 1]."""

    center: Tensor
    scale: Tensor

    def __init__(self, spec: StateSpec) -> None:
        super().__init__()
        low, high = torch.tensor(spec.env.bounds).T
        self.register_buffer("center", (high + low) / 2, persistent=False)
        self.register_buffer("scale", (high - low) / 2, persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        return ((action - self.center) / self.scale).clamp(-1, 1)

    def to_env_action(self, unit_action: Tensor) -> Tensor:
        return self.center + self.scale * unit_action

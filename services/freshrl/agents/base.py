"""The interface of a learning algorithm. B is the batch size."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from freshrl.agents.exploration import Exploration
from freshrl.contracts.experience import TrustTrial
from freshrl.contracts.settings import Settings
from freshrl.contracts.state_spec import StateSpec
from freshrl.networks.acceleration.accelerator import Accelerator
from freshrl.networks.encoders import StateEncoder
from freshrl.networks.inputs import NetworkInputs, TensorDict


class TrainingBatch(NamedTuple):
    s_tm1: NetworkInputs
    a_tm1: Tensor
    """The action taken: [B], or [B, dimensions] if continuous."""
    greedy: Tensor
    """The action before exploration."""
    target: Tensor
    """[B], from `Agent.compute_targets`."""
    alpha: Tensor
    """[B]: the actors' current mean exploration rate."""
    fnn_action: Tensor
    fnn_weight: Tensor
    """[B]: 0 where the FNN is not confident in `fnn_action`, and otherwise the decay factor of shaping."""

    def list_tensors(self) -> list[Tensor]:
        return [*self.s_tm1.values(), *self[1:]]


class AgentNetwork(nn.Module, ABC):
    """All the weights of an agent. The trainer keeps online, target and averaged copies, and actors get the last."""

    encoder: StateEncoder

    @abstractmethod
    def select_actions(self, x: TensorDict) -> Tensor:
        """Greedy actions: indices [B], or [B, dimensions] in the environment's units."""


class ContinuousAgentNetwork(AgentNetwork):
    """Converts between the environment's actions and unit actions, which are scaled to [-1, 1]."""

    action_center: Tensor
    action_scale: Tensor

    def __init__(self, spec: StateSpec) -> None:
        super().__init__()
        low, high = torch.tensor(spec.env.bounds).T
        self.register_buffer("action_center", (high + low) / 2)
        self.register_buffer("action_scale", (high - low) / 2)

    def to_env_action(self, unit_action: Tensor) -> Tensor:
        return self.action_center + self.action_scale * unit_action

    def to_unit_action(self, action: Tensor) -> Tensor:
        return (action - self.action_center) / self.action_scale


class Agent[N: AgentNetwork](ABC):
    """An off-policy algorithm. It holds no weights: the trainer, actors and evaluation each build its network."""

    is_continuous: ClassVar[bool]
    """The kind of action that it supports."""
    is_advised: ClassVar[bool] = False
    """If False, it learns the shaped reward. If True, it keeps the two terms apart, as `advice.py` describes: returns
    and targets are then [B, 2], the network has a `mixer`, and its inputs include those that `advice.py` names."""

    def __init__(self, spec: StateSpec, settings: Settings) -> None:
        self.spec, self.settings = spec, settings

    def build_network(self, accelerator: Accelerator = Accelerator()) -> N:  # noqa: B008 (it is frozen)
        """`create_network`, accelerated, in evaluation mode and on this process's device."""
        return accelerator.apply(self.create_network()).eval()

    def record_trials(self, trials: list[TrustTrial]) -> None:  # noqa: B027 (optional)
        """Receives an advised agent's trials in the learner, for a loss that depends on measured returns."""

    @abstractmethod
    def create_network(self) -> N: ...

    @abstractmethod
    def create_exploration(self) -> Exploration: ...

    @abstractmethod
    def compute_targets(
        self, r_t: Tensor, discount_t: Tensor, s_t: TensorDict, selection_network: N, target_network: N, alpha: float
    ) -> Tensor:
        """TD targets [B], without gradients.

        `r_t` is the shaped n-step return, and `discount_t` the factor on the value of `s_t`. `selection_network` has
        recent online weights if `learner.double` is set, and is otherwise `target_network`.
        """

    @abstractmethod
    def compute_loss(self, network: N, batch: TrainingBatch) -> Tensor:
        """A scalar. It must not synchronize with the GPU, because it is captured in a CUDA graph."""

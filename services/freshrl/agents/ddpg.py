"""The continuous agent of `--preset paper`: DDPG (Lillicrap et al. 2016) with twin critics (Fujimoto et al. 2018).

B is the batch size, and D the number of action dimensions. A unit action is scaled to [-1, 1].
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from freshrl.agents.base import Agent, ContinuousAgentNetwork, TrainingBatch
from freshrl.agents.exploration import GaussianNoise
from freshrl.contracts.state_spec import StateSpec
from freshrl.networks.encoders import StateEncoder
from freshrl.networks.inputs import TensorDict

HIDDEN_SIZE = 128
NOISE_SAMPLES = 10
SATURATION_PENALTY = 1e-4
"""On the policy's output before the tanh, which would otherwise grow until its gradient vanishes."""


class Critic(nn.Module):
    def __init__(self, feature_count: int, action_size: int) -> None:
        super().__init__()
        # Separate layers, so that a few action inputs are initialized to the same scale as hundreds of features.
        self.state, self.action = nn.Linear(feature_count, HIDDEN_SIZE), nn.Linear(action_size, HIDDEN_SIZE, bias=False)
        self.out = nn.Linear(HIDDEN_SIZE, 1)

    def forward(self, features: Tensor, unit_action: Tensor) -> Tensor:
        """unit_action [..., B, D] -> [..., B]"""
        q: Tensor = self.out((self.state(features) + self.action(unit_action)).relu())[..., 0]
        return q


class DdpgNetwork(ContinuousAgentNetwork):
    def __init__(self, spec: StateSpec) -> None:
        super().__init__(spec)
        self.encoder = StateEncoder(spec)
        feature_count = self.encoder.feature_count
        self.policy = nn.Sequential(
            nn.Linear(feature_count, HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, spec.action_count)
        )
        self.critics = nn.ModuleList(Critic(feature_count, spec.action_count) for _ in range(2))

    def select_actions(self, x: TensorDict) -> Tensor:
        return self.to_env_action(self.policy(self.encoder(x)).tanh())

    def estimate_value(self, x: TensorDict, sigma: float) -> Tensor:
        """The value of the policy with Gaussian noise `sigma`, by sampling (Shani et al. 2019). -> [B]"""
        features = self.encoder(x)
        unit_action = self.policy(features).tanh()
        noise = torch.randn(NOISE_SAMPLES if sigma else 1, *unit_action.shape, device=unit_action.device)
        q_1, q_2 = (critic(features, (unit_action + sigma * noise).clamp(-1, 1)) for critic in self.critics)
        return torch.minimum(q_1, q_2).mean(0)


class DdpgAgent(Agent[DdpgNetwork]):
    is_continuous = True

    def create_network(self) -> DdpgNetwork:
        return DdpgNetwork(self.spec)

    def create_exploration(self) -> GaussianNoise:
        return GaussianNoise(self.settings.actor, self.spec.env.bounds or [])

    def compute_targets(
        self,
        r_t: Tensor,
        discount_t: Tensor,
        s_t: TensorDict,
        selection_network: DdpgNetwork,
        target_network: DdpgNetwork,
        alpha: float,
    ) -> Tensor:
        sigma = alpha if self.settings.learner.update == "expected" else 0
        return r_t + discount_t * target_network.estimate_value(s_t, sigma)

    def compute_loss(self, network: DdpgNetwork, batch: TrainingBatch) -> Tensor:
        """The critics' TD loss, which also trains the encoder, plus the deterministic policy gradient."""
        action = batch.greedy if self.settings.learner.update == "surrogate" else batch.a_tm1
        features, unit_action = network.encoder(batch.s_tm1), network.to_unit_action(action)
        critic_loss = sum(F.huber_loss(critic(features, unit_action), batch.target) for critic in network.critics)
        pre_tanh = network.policy(features.detach())
        policy_action = pre_tanh.detach().tanh().requires_grad_()
        [dq_da] = torch.autograd.grad(network.critics[0](features.detach(), policy_action).sum(), policy_action)
        loss: Tensor = critic_loss + (SATURATION_PENALTY * pre_tanh.square() - dq_da * pre_tanh.tanh()).mean()
        return loss

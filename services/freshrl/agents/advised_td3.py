"""The default agent for continuous actions: TD3 (Fujimoto et al. 2018) with LayerNorm critics (Ball et al. 2023).

The critics value the environment's reward and the feedback separately, and the policy takes the trust level as an
input. If the FNN has an action, the policy's is interpolated toward it by trust.

B is the batch size, and D the number of action dimensions. A unit action is scaled to [-1, 1].
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from freshrl.agents.advice import ADVISED_ACTION, TRUST_LEVEL, TrustMixer, get_bootstrap_levels
from freshrl.agents.base import Agent, ContinuousAgentNetwork, TrainingBatch
from freshrl.agents.exploration import GaussianNoise
from freshrl.agents.trust import TOP_LEVEL, TRUST_LEVELS
from freshrl.contracts.state_spec import StateSpec
from freshrl.networks.encoders import StateEncoder
from freshrl.networks.inputs import TensorDict

HIDDEN_SIZE = 128
SMOOTHING_SIGMA = 0.1
EXPECTED_NOISE_SAMPLES = 10
SATURATION_PENALTY = 1e-3
"""On the policy's output before the tanh, which would otherwise grow until its gradient vanishes."""


class Critic(nn.Module):
    def __init__(self, feature_count: int, action_size: int) -> None:
        super().__init__()
        # Separate layers, so that a few action inputs are initialized to the same scale as hundreds of features.
        self.state, self.action = nn.Linear(feature_count, HIDDEN_SIZE), nn.Linear(action_size, HIDDEN_SIZE, bias=False)
        output_layer = nn.Linear(HIDDEN_SIZE, 2)
        self.layers = nn.Sequential(
            nn.LayerNorm(HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.ReLU(), output_layer
        )
        for parameter in output_layer.parameters():  # the feedback value stays exactly 0 until there is feedback
            nn.init.zeros_(parameter[1:])

    def forward(self, features: Tensor, unit_action: Tensor) -> Tensor:
        """unit_action [..., B, D] -> [..., B, 2]"""
        q: Tensor = self.layers(self.state(features) + self.action(unit_action))
        return q


class Td3Network(ContinuousAgentNetwork):
    mixer: TrustMixer

    def __init__(self, spec: StateSpec) -> None:
        super().__init__(spec)
        self.encoder, self.mixer = StateEncoder(spec), TrustMixer()
        self.policy_input = nn.Linear(self.encoder.feature_count, HIDDEN_SIZE)
        self.level_biases = nn.Parameter(torch.zeros(len(TRUST_LEVELS), HIDDEN_SIZE))
        self.policy_layers = nn.Sequential(
            nn.ReLU(), nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, spec.action_count)
        )
        self.critics = nn.ModuleList(Critic(self.encoder.feature_count, spec.action_count) for _ in range(2))

    def apply_policy(self, features: Tensor, trust_level: Tensor) -> Tensor:
        """The unit action before its tanh. trust_level [..., B] -> [..., B, D]"""
        pre_tanh: Tensor = self.policy_layers(self.policy_input(features) + F.embedding(trust_level, self.level_biases))
        return pre_tanh

    def select_unit_actions(self, features: Tensor, advised_action: Tensor, trust_level: Tensor) -> Tensor:
        return self.mixer.apply_advice(self.apply_policy(features, trust_level).tanh(), advised_action, trust_level)

    def select_actions(self, x: TensorDict) -> Tensor:
        return self.to_env_action(self.select_unit_actions(self.encoder(x), x[ADVISED_ACTION], x[TRUST_LEVEL]))


class AdvisedTd3Agent(Agent[Td3Network]):
    is_continuous, is_advised = True, True

    def create_network(self) -> Td3Network:
        return Td3Network(self.spec)

    def create_exploration(self) -> GaussianNoise:
        return GaussianNoise(self.settings.actor, self.spec.env.bounds or [])

    def compute_targets(
        self,
        r_t: Tensor,
        discount_t: Tensor,
        s_t: TensorDict,
        selection_network: Td3Network,
        target_network: Td3Network,
        alpha: float,
    ) -> Tensor:
        is_expected = self.settings.learner.update == "expected"
        sample_count, sigma = (EXPECTED_NOISE_SAMPLES, alpha) if is_expected else (1, SMOOTHING_SIGMA)
        features = target_network.encoder(s_t)
        a_t = target_network.select_unit_actions(features, s_t[ADVISED_ACTION], get_bootstrap_levels(s_t))
        a_t = (a_t + sigma * torch.randn(sample_count, *a_t.shape, device=a_t.device)).clamp(-1, 1)
        q_1, q_2 = (critic(features, a_t) for critic in target_network.critics)
        v_t = torch.minimum(q_1, q_2).mean(0).diagonal(dim1=0, dim2=2)
        return r_t + discount_t * v_t

    def compute_loss(self, network: Td3Network, batch: TrainingBatch) -> Tensor:
        """The critics' TD loss, which also trains the encoder, plus the deterministic policy gradient."""
        action = batch.greedy if self.settings.learner.update == "surrogate" else batch.a_tm1
        features, unit_action = network.encoder(batch.s_tm1), network.to_unit_action(action)
        critic_loss = sum(2 * F.huber_loss(critic(features, unit_action), batch.target) for critic in network.critics)

        # Half of each batch trains the policy, in place of TD3's policy update in every second step.
        features = features.detach()[::2]
        levels = torch.arange(len(features), device=features.device) % len(TRUST_LEVELS)
        if not self.settings.shaping.game_weight:  # no other level is used
            levels.fill_(TOP_LEVEL)
        pre_tanh = network.apply_policy(features, levels)
        policy_action = network.mixer.apply_advice(pre_tanh.detach().tanh(), batch.s_tm1[ADVISED_ACTION][::2], levels)
        policy_action = policy_action.expand(2, -1, -1).clone().requires_grad_()
        [dq_da] = torch.autograd.grad(
            network.critics[0](features, policy_action).diagonal(dim1=0, dim2=2).sum(), policy_action
        )
        network.mixer.update_variances(dq_da := dq_da.movedim(0, -1))
        policy_loss = SATURATION_PENALTY * pre_tanh.square() - network.mixer(dq_da, levels) * pre_tanh.tanh()
        loss: Tensor = critic_loss + policy_loss.mean()
        return loss

"""The default agent for discrete actions: dueling double DQN, with a margin loss towards the FNN's action."""

from torch import Tensor, nn

from freshrl.agents.base import Agent, AgentNetwork, TrainingBatch
from freshrl.agents.exploration import EpsilonGreedy
from freshrl.agents.losses import (
    compute_double_q_target,
    compute_expected_target,
    compute_margin_loss,
    compute_surrogate_loss,
    compute_td_loss,
)
from freshrl.contracts.state_spec import StateSpec
from freshrl.networks.encoders import StateEncoder
from freshrl.networks.inputs import TensorDict

NATURE_HIDDEN_SIZE = 512
ADVANTAGE_SCALE = 0.25
"""Without it, one Adam step changes an advantage by about as much as the action gap that shaping creates."""


class QNetwork(AgentNetwork):
    """Has a value and an advantage stream (Wang et al. 2016), or only the latter if `dueling` is False."""

    def __init__(self, spec: StateSpec, *, dueling: bool = True) -> None:
        super().__init__()
        self.encoder = StateEncoder(spec)

        def create_stream(output_count: int) -> nn.Module:
            if spec.settings.trunk == "small":
                return nn.Linear(self.encoder.feature_count, output_count)
            hidden_layer = nn.Linear(self.encoder.feature_count, NATURE_HIDDEN_SIZE)
            return nn.Sequential(hidden_layer, nn.ReLU(), nn.Linear(NATURE_HIDDEN_SIZE, output_count))

        self.value = create_stream(1) if dueling else None
        self.advantage = create_stream(spec.action_count)

    def forward(self, x: TensorDict) -> Tensor:
        """Q-values [B, actions]."""
        features = self.encoder(x)
        advantages: Tensor = self.advantage(features)
        if self.value is None:
            return advantages
        q: Tensor = self.value(features) + ADVANTAGE_SCALE * (advantages - advantages.mean(1, keepdim=True))
        return q

    def compute_advantages(self, x: TensorDict) -> Tensor:
        """They order the actions as the Q-values do, and cost less. -> [B, actions]"""
        advantages: Tensor = self.advantage(self.encoder(x))
        return advantages

    def select_actions(self, x: TensorDict) -> Tensor:
        return self.compute_advantages(x).argmax(1)


class DqnAgent(Agent[QNetwork]):
    is_continuous = False

    def create_network(self) -> QNetwork:
        return QNetwork(self.spec, dueling=self.settings.learner.dueling)

    def create_exploration(self) -> EpsilonGreedy:
        return EpsilonGreedy(self.settings.actor, self.spec.action_count)

    def compute_targets(
        self,
        r_t: Tensor,
        discount_t: Tensor,
        s_t: TensorDict,
        selection_network: QNetwork,
        target_network: QNetwork,
        alpha: float,
    ) -> Tensor:
        q_t = target_network(s_t)
        q_t_selector = q_t if selection_network is target_network else selection_network.compute_advantages(s_t)
        if self.settings.learner.update == "expected":
            return compute_expected_target(r_t, discount_t, q_t_selector, q_t, alpha)
        return compute_double_q_target(r_t, discount_t, q_t_selector, q_t)

    def compute_loss(self, network: QNetwork, batch: TrainingBatch) -> Tensor:
        settings, q_tm1 = self.settings.learner, network(batch.s_tm1)
        if settings.update == "surrogate":
            loss = compute_surrogate_loss(q_tm1, batch.greedy, batch.a_tm1, batch.target, batch.alpha).mean()
        else:
            loss = compute_td_loss(q_tm1, batch.a_tm1, batch.target).mean()
        if settings.imitation:
            imitation_loss = compute_margin_loss(q_tm1, batch.fnn_action, settings.imitation_margin) * batch.fnn_weight
            loss = loss + settings.imitation * imitation_loss.mean()
        return loss

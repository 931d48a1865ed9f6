"""The default agent for discrete actions: double DQN that acts and bootstraps by Q + λ · advice.

It starts as the FNN's policy, and departs from it where the environment's value outweighs the advice.
"""

import torch
from torch import Tensor

from freshrl.agents.advice import ACTION_REWARD, TRUST_LEVEL, TrustMixer, get_bootstrap_levels
from freshrl.agents.base import Agent, AgentNetwork, TrainingBatch
from freshrl.agents.dqn import compute_q_loss, create_stream
from freshrl.agents.exploration import EpsilonGreedy
from freshrl.contracts.settings import LearnerSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.networks.encoders import StateEncoder
from freshrl.networks.inputs import TensorDict

INITIAL_OUTPUT_SCALES = 0.01, 0
"""Of the two values. The feedback's stays exactly 0 until there is feedback."""


class AdvisedQNetwork(AgentNetwork):
    mixer: TrustMixer

    def __init__(self, spec: StateSpec, settings: LearnerSettings) -> None:
        super().__init__()
        self.encoder, self.mixer = StateEncoder(spec, max_past_actions=settings.past_actions), TrustMixer()
        self._is_dueling, self._feedback_scale = settings.dueling, 1 - settings.feedback_discount
        self.heads = create_stream(spec, self.encoder.feature_count, 2 * (spec.action_count + 1))
        *_, output_layer = self.heads.modules()
        for parameter in output_layer.parameters():
            for index, scale in enumerate(INITIAL_OUTPUT_SCALES):
                parameter.data[index::2] *= scale

    def forward(self, x: TensorDict) -> Tensor:
        """Q-values [B, actions, 2]."""
        outputs: Tensor = self.heads(self.encoder(x)).unflatten(1, (-1, 2))
        value, advantages = outputs[:, :1], outputs[:, 1:]
        if not self._is_dueling:
            return advantages
        return value + advantages - advantages.mean(1, keepdim=True)

    def compute_terms(self, q: Tensor, action_reward: Tensor) -> Tensor:
        """The environment's and the feedback's preference for each action, with mean 0. -> [B, actions, 2]

        The feedback value is scaled to a mean reward per step, so that λ_a and λ_s keep their proportion.
        """
        terms = torch.stack([q[..., 0], action_reward + self._feedback_scale * q[..., 1]], -1)
        return terms - terms.mean(1, keepdim=True)

    def select_actions(self, x: TensorDict) -> Tensor:
        preferences: Tensor = self.mixer(self.compute_terms(self(x), x[ACTION_REWARD]), x[TRUST_LEVEL])
        return preferences.argmax(1)


class AdvisedDqnAgent(Agent[AdvisedQNetwork]):
    is_continuous, is_advised = False, True

    def create_network(self) -> AdvisedQNetwork:
        return AdvisedQNetwork(self.spec, self.settings.learner)

    def create_exploration(self) -> EpsilonGreedy:
        return EpsilonGreedy(self.settings.actor, self.spec.action_count)

    def compute_targets(
        self,
        r_t: Tensor,
        discount_t: Tensor,
        s_t: TensorDict,
        selection_network: AdvisedQNetwork,
        target_network: AdvisedQNetwork,
        alpha: float,
    ) -> Tensor:
        q_t = target_network(s_t)
        q_t_selector = q_t if selection_network is target_network else selection_network(s_t)
        terms, levels = (
            selection_network.compute_terms(q_t_selector, s_t[ACTION_REWARD]),
            get_bootstrap_levels(s_t),
        )
        a_t = torch.stack([selection_network.mixer(terms, level).argmax(1) for level in levels], -1)
        v_t = q_t.gather(1, a_t[:, None])[:, 0]
        if self.settings.learner.update == "expected":
            v_t = v_t.lerp(q_t.mean(1), alpha)
        targets: Tensor = r_t + discount_t * v_t
        return targets

    def compute_loss(self, network: AdvisedQNetwork, batch: TrainingBatch) -> Tensor:
        q_tm1, settings = network(batch.s_tm1), self.settings.learner
        network.mixer.update_variances(network.compute_terms(q_tm1.detach(), batch.s_tm1[ACTION_REWARD]))
        env_loss = compute_q_loss(q_tm1[..., 0], batch.target[:, 0], batch, settings)
        feedback_loss = compute_q_loss(q_tm1[..., 1], batch.target[:, 1], batch, settings)
        return env_loss + feedback_loss

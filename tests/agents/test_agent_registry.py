"""`learner.algorithm` names a built-in agent, or the user's own."""

import pytest
import torch

from freshrl.agents.base import Agent, AgentNetwork
from freshrl.agents.exploration import EpsilonGreedy
from freshrl.agents.losses import compute_td_loss
from freshrl.contracts.array_dict import VECTOR
from freshrl.contracts.errors import FreshError
from freshrl.networks.encoders import StateEncoder
from freshrl.networks.inputs import NetworkInputs
from in_process_run import make_manifest
from synchronous_training import train_agent

CUSTOM_ALGORITHM = f"{__name__}:BanditAgent"


class RewardNetwork(AgentNetwork):
    def __init__(self, spec):
        super().__init__()
        self.encoder = StateEncoder(spec)
        self.head = torch.nn.Linear(self.encoder.feature_count, spec.action_count)

    def forward(self, x):
        return self.head(self.encoder(x))

    def select_actions(self, x):
        return self(x).argmax(1)


class BanditAgent(Agent):
    """Regresses each action's reward, without bootstrapping."""

    is_continuous = False

    def create_network(self):
        return RewardNetwork(self.spec)

    def create_exploration(self):
        return EpsilonGreedy(self.settings.actor, self.spec.action_count)

    def compute_targets(self, r_t, *_):
        return r_t

    def compute_loss(self, network, batch):
        return compute_td_loss(network(batch.s_tm1), batch.a_tm1, batch.target).mean()


def test_custom_agent_learns_the_rewarded_action(rng):
    manifest = make_manifest(
        "toy_envs:Rewarded-v0", learner__algorithm=CUSTOM_ALGORITHM, learner__n_step=1, shaping__game_weight=1
    )
    trainer = train_agent(manifest, rng, chunk_count=8, updates_per_chunk=25)
    states = trainer.replay.get_states(trainer.replay.sample(200, rng))
    actions = trainer.ema_network.select_actions(NetworkInputs(states)).numpy()
    assert isinstance(trainer.ema_network, RewardNetwork)
    assert (actions == states[VECTOR][:, -1, :3].argmax(1)).mean() > 0.95


@pytest.mark.parametrize(
    ("env_id", "algorithm", "expected_message"),
    [
        ("Rewarded-v0", "ddpg", "requires continuous actions"),
        ("Rewarded-v0", "advised_td3", "requires continuous actions"),
        ("ContinuousBandit-v0", "advised_dqn", "requires discrete actions"),
        ("ContinuousBandit-v0", "dqn", "requires discrete actions"),
        ("ContinuousBandit-v0", CUSTOM_ALGORITHM, "requires discrete actions"),
        ("Rewarded-v0", "ppo", "is unknown; expected advised_dqn, advised_td3, dqn, ddpg or module:attribute"),
        ("Rewarded-v0", "toy_envs:MissingAgent", "cannot import"),
        ("Rewarded-v0", "toy_envs:StallingEnv", "is not a subclass of freshrl.agents.base.Agent"),
    ],
)
def test_unusable_algorithm_is_refused_by_name(env_id, algorithm, expected_message):
    with pytest.raises(FreshError, match=expected_message) as error:
        make_manifest(f"toy_envs:{env_id}", learner__algorithm=algorithm)
    assert f"learner.algorithm={algorithm!r}" in str(error.value)

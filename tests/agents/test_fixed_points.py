"""The production trainer and rollout worker converge to each update rule's fixed point."""

import numpy as np
import pytest

from freshrl.contracts.array_dict import VECTOR, index_arrays
from freshrl.networks.inputs import NetworkInputs
from in_process_run import DQN_SETTINGS, make_manifest
from synchronous_training import train_agent

SETTINGS = DQN_SETTINGS | {
    "view__frames": 1,
    "view__past_actions": 0,
    "actor__envs": 16,
    "actor__epsilon_low": 0.6,
    "actor__epsilon_high": 0.6,
    "actor__longest_hold": 1,
    "actor__anneal_steps": 0,
    "learner__discount": 0.5,
    "learner__n_step": 1,
    "learner__batch": 128,
    "learner__target_period": 20,
    "shaping__game_reward": "raw",
    "shaping__game_weight": 1,
}


# The correct action has reward 1 and, at α = 0.6, probability 0.6, so a state's value is 0.6 / (1 - γ) = 1.2.
# Surrogate's values are 0.4 of Expected's plus 0.6 of their mean.
@pytest.mark.parametrize(
    ("update", "correct_value", "incorrect_value"),
    [("ordinary", 2, 1), ("expected", 1.6, 0.6), ("surrogate", 1.2, 0.8)],
)
def test_q_values_of_correct_and_incorrect_actions_converge(rng, update, correct_value, incorrect_value):
    manifest = make_manifest("toy_envs:Rewarded-v0", learner__update=update, **SETTINGS)
    trainer = train_agent(manifest, rng, chunk_count=24, updates_per_chunk=30)
    states = trainer.replay.get_states(trainer.replay.sample(500, rng))
    states = index_arrays(states, states[VECTOR][:, 0, 3] < 18)  # far from the episode's end
    q, is_correct = trainer.ema_network(NetworkInputs(states)).numpy(), states[VECTOR][:, 0, :3] == 1
    assert (np.mean(q[is_correct]), np.mean(q[~is_correct])) == pytest.approx((correct_value, incorrect_value), abs=0.1)

"""Trains DQN on the cliff walk, with the services' own rollout worker and trainer."""

import numpy as np

from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.contracts.array_dict import PAST_ACTIONS, VECTOR
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import (
    ActorSettings,
    LearnerSettings,
    ObservationSettings,
    Settings,
    ShapingSettings,
    UpdateRule,
)
from freshrl.envs import cliff
from freshrl.envs.inspection import inspect_env
from freshrl.inference.policy import Policy
from freshrl.networks.device import initialize_process

WARMUP_CHUNKS, UPDATES_PER_CHUNK = 8, 80


def learn(update: UpdateRule, alpha: float, gamma: float, chunk_count: int, seed: int) -> Array:
    """The greedy action in each cell, after `chunk_count` chunks of 1,024 steps."""
    settings = Settings(
        view=ObservationSettings(frames=1, past_actions=0, centre=False),
        actor=ActorSettings(epsilon_low=alpha, epsilon_high=alpha, longest_hold=1, anneal_steps=0, stall_steps=0),
        # Action gaps are about 0.01 here, which needs a small learning rate and a long weight average.
        learner=LearnerSettings(
            algorithm="dqn",
            update=update,
            discount=gamma,
            n_step=1,
            batch=256,
            samples_per_step=4,
            learning_rate=2e-4,
            target_period=20,
            average_updates=1000,
        ),
        shaping=ShapingSettings(game_reward="raw", game_weight=1),
    )
    manifest = RunManifest(
        run="cliff", env=inspect_env("freshrl/Cliff-v0", {"start_anywhere": True}), settings=settings
    )
    rng = initialize_process(threads=1, seed=[seed])
    trainer, worker = OffPolicyTrainer(create_agent(manifest.state_spec, settings), rng), RolloutWorker(manifest, rng)
    for index in range(chunk_count):
        trainer.add_chunk(str(index), worker.collect_chunk()[0])
        if index >= WARMUP_CHUNKS:
            for _ in range(UPDATES_PER_CHUNK):
                trainer.update()
            worker.behavior_policy.load_policy_weights(trainer.export_policy())
            worker.behavior_policy.anneal_exploration(trainer.trained_steps)
    one_hot_cells = np.eye(len(cliff.CELLS), dtype=np.float32)
    states: dict[str, Array] = {
        VECTOR: one_hot_cells[:, None],
        PAST_ACTIONS: np.zeros((len(one_hot_cells), 0), np.int16),
    }
    return Policy.from_weights(manifest, trainer.export_policy()).select_actions(states)

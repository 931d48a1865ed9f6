"""Trains an agent in one process, without services."""

from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.networks.weights import export_weights


def train_agent(manifest, rng, *, chunk_count, updates_per_chunk, fnn=None):
    """Alternate between collecting a chunk and updating on replay. Return the trainer."""
    trainer, worker = (
        OffPolicyTrainer(create_agent(manifest.state_spec, manifest.settings), rng),
        RolloutWorker(manifest, rng),
    )
    if fnn:
        trainer.set_feedback_network(fnn, label_count=1)
        worker.behavior_policy.load_fnn_weights(export_weights(fnn))
    for index in range(chunk_count):
        chunk, _ = worker.collect_chunk(label_count=1)
        trainer.add_chunk(str(index), chunk)
        for _ in range(updates_per_chunk):
            trainer.update()
        worker.behavior_policy.load_policy_weights(trainer.export_policy())
        worker.behavior_policy.anneal_exploration(trainer.trained_steps)
    return trainer

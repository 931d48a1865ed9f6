"""The learner service owns the replay buffer and trains the agent. A run has one at a time.

Consumes: `ChunkReady`, `FnnReady`, `RolloutCreditRequest`.
Produces: `PolicyReady`, `RolloutOffer`, `RolloutCredit`, checkpoints, and the run's counters.
"""

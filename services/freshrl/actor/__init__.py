"""The actor service collects rollouts. The one that holds the evaluator lease also runs the evaluator.

Consumes: `PolicyReady`, `FnnReady`, `RecordingRequest`, and the offers and credits for rollouts and recordings.
Produces: `ChunkReady`, `RecordingReady`, credit requests, `ActorHeartbeat`, and through the evaluator the best policy
and previews.
"""

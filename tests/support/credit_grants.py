"""Stands in for the learner and the FNN trainer, to make one actor collect."""

from freshrl.contracts.messages import RecordingCredit, RecordingRequest, RolloutCredit


def grant_rollouts(run, actor, limit=1):
    """`limit` is cumulative."""
    run.bus_client.unicast(RolloutCredit(limit=limit), actor.actor_id)


def grant_recordings(run, actor, limit=1, *, is_privileged=False):
    request = RecordingRequest(include_privileged_state=is_privileged)
    run.bus_client.unicast(RecordingCredit(limit=limit, request=request), actor.actor_id)

"""Finds the weights that a learner resumes from."""

from freshrl.contracts.artifacts import PolicyHeader
from freshrl.contracts.errors import FreshError
from freshrl.storage.artifacts import Artifact, ArtifactSeries, read_best_policy
from freshrl.storage.object_store import ObjectStore


def find_resume_weights(
    store: ObjectStore, update_count: int, *, is_pretrained: bool = False
) -> Artifact[PolicyHeader] | None:
    """The newest intact checkpoint, or else policy. None if the run has had no updates, unless `is_pretrained`."""
    if checkpoint := ArtifactSeries(store, "checkpoint", PolicyHeader).read_latest():
        return checkpoint
    policies = (*ArtifactSeries(store, "policy", PolicyHeader).iterate_intact(), read_best_policy(store))
    latest = max(filter(None, policies), key=lambda policy: policy.header.updates, default=None)
    if update_count and not latest:
        raise FreshError(
            f"this run has had {update_count:,} updates, but every checkpoint and policy is missing, damaged or not "
            "finite. Restore its store from a backup, or train again from its labels with "
            "`freshrl labels export DIR labels.zip` and `freshrl run --dir NEW --start-from labels.zip`"
        )
    if is_pretrained and not latest:
        raise FreshError("the weights from --init-from are missing or damaged: create the run again")
    return latest if update_count or is_pretrained else None

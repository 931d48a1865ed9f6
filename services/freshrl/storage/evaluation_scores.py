"""Stores a policy's mean score over the default evaluation episodes, so that a report need not run them again."""

from contextlib import suppress

from pydantic import ValidationError

from freshrl.contracts import object_keys
from freshrl.contracts.artifacts import EvaluationScore
from freshrl.contracts.errors import BackendUnavailableError, ObjectNotFoundError
from freshrl.storage.object_store import ObjectStore


def find_agent_key(store: ObjectStore) -> str | None:
    """The key of the best policy, or else of the newest."""
    return max(store.list_keys("best") or store.list_keys("policy"), default=None)


def save_evaluation_score(store: ObjectStore, policy_key: str | None, mean: float) -> None:
    if policy_key:
        with suppress(BackendUnavailableError):  # a read-only run can still be evaluated
            store.put(
                object_keys.format_evaluation_key(policy_key), EvaluationScore(mean=mean).model_dump_json().encode()
            )


def find_evaluation_score(store: ObjectStore, policy_key: str) -> float | None:
    with suppress(ObjectNotFoundError, ValidationError):
        return EvaluationScore.model_validate_json(store.get(object_keys.format_evaluation_key(policy_key))).mean
    return None

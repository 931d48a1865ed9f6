"""The keys of a run's object store. Objects are immutable: no key is rewritten with different bytes."""

from typing import Literal, get_args
from uuid import uuid4

Series = Literal["policy", "fnn", "checkpoint", "best", "buffer", "beliefs", "showcase"]
PREFIXES = (
    *get_args(Series),
    "chunks",
    "footage",
    "clips",
    "pictures",
    "sidecars",
    "examples",
    "labels",
    "validations",
    "evaluations",
    "study",
    "links",
)
"""Every key of a run, except the manifest's, has one of these prefixes."""
TRANSFER_PREFIX = "arriving"


def generate_key(prefix: Literal["chunks", "footage"]) -> str:
    return f"{prefix}/{uuid4().hex}.zst"


def format_transfer_key(run_id: str) -> str:
    """Return the key that marks a store as the destination of an unfinished `freshrl move`."""
    return f"{TRANSFER_PREFIX}/{run_id}"


def format_clip_key(clip_id: str) -> str:
    return f"clips/{clip_id}.zst"


def format_sprite_sheet_key(clip_id: str) -> str:
    return f"pictures/{clip_id}.png"


def format_privileged_state_key(clip_id: str) -> str:
    return f"sidecars/{clip_id}.zst"


def format_example_key(example_index: int) -> str:
    return f"examples/{example_index}.png"


def format_link_secret_key(token_hash: str) -> str:
    return f"links/{token_hash}.bin"


def format_revision_key(revision: int) -> str:
    return f"labels/{revision:010d}.json"


def parse_revision(revision_key: str) -> int:
    """Return the revision number, or 0 if `revision_key` is not a revision key."""
    digits = revision_key.removeprefix("labels/").removesuffix(".json")
    return int(digits) if digits.isdigit() else 0


def format_artifact_key(series: Series, lease_epoch: int, version: int) -> str:
    """Keys sort by `lease_epoch` first, so a writer that has lost its lease never writes the latest key."""
    return f"{series}/{lease_epoch:06d}-{version:010d}.safetensors"


def format_validation_key(lease_epoch: int, version: int) -> str:
    return f"validations/{lease_epoch:06d}-{version:010d}-{uuid4().hex[:8]}.json"


def format_evaluation_key(policy_key: str) -> str:
    return f"evaluations/{policy_key.replace('/', '-').removesuffix('.safetensors')}.json"


def parse_version(artifact_key: str) -> int:
    return int(artifact_key.removesuffix(".safetensors").rpartition("-")[2])

"""The ids of a clip's copies in several runs.

An id is unique in a database, so each run in it holds a shared clip under another id. The ids of all copies differ
only in `RUN_DIGITS`, by which an import recognizes a clip that the run already has, whichever run exported it.
"""

import hashlib

RUN_DIGITS = slice(12, 20)
"""They include the constant bits of a UUID, so the other digits are 96 random bits."""


def get_clip_identity(clip_id: str) -> str:
    """The digits that all copies of a clip share."""
    return clip_id[: RUN_DIGITS.start] + clip_id[RUN_DIGITS.stop :]


def derive_clip_id(clip_id: str, run: str) -> str:
    """The id of the copy in `run`."""
    digest = hashlib.sha256(f"{run}/{get_clip_identity(clip_id)}".encode()).hexdigest()
    return clip_id[: RUN_DIGITS.start] + digest[RUN_DIGITS] + clip_id[RUN_DIGITS.stop :]

"""Removes participants' platform ids and the environment's arguments from exported data."""

import glob
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from freshrl.contracts.experience import Clip
from freshrl.labeling.labeler_rows import LabelerRow

PLATFORM_NAME_PATTERN = re.compile(r"[\w.@+-]+:([\w.@+-]+)", re.ASCII)
"""PARAMETER:ID, as a sign-up link names a participant. An imported participant has no other marker."""
PLACEHOLDER = "[id]"
MIN_WORD_LENGTH, MIN_SUBSTRING_LENGTH = len(PLACEHOLDER), 8
"""The minimum lengths of an id that is replaced as a whole word, and of any parameter that is replaced anywhere."""


class Redactor:
    def __init__(self, labelers: Sequence[LabelerRow], other_identifiers: Iterable[str] = ()) -> None:
        self._pseudonyms: dict[str, str] = {}
        identifiers = set(other_identifiers)
        for labeler in labelers:
            if labeler.role == "person" and (match := PLATFORM_NAME_PATTERN.fullmatch(labeler.name)):
                self._pseudonyms[labeler.name] = labeler.pseudonym
                parameters = labeler.signup_parameters or {}
                identifiers |= {value for value in parameters.values() if len(value) >= MIN_SUBSTRING_LENGTH}
                identifiers |= {value for value in match.group(0, 1) if len(value) >= MIN_WORD_LENGTH}
        patterns = [
            re.escape(value) if len(value) >= MIN_SUBSTRING_LENGTH else rf"(?<!\w){re.escape(value)}(?!\w)"
            for value in sorted(identifiers, key=len, reverse=True)
        ]
        self._pattern = re.compile("|".join(patterns), re.IGNORECASE) if patterns else None

    def redact_name(self, name: str, role: str) -> str:
        return self._pseudonyms.get(name, name) if role == "person" else name

    def redact_comment(self, comment: str | None) -> str | None:
        """Participants often type their id into a comment."""
        return self._pattern.sub(PLACEHOLDER, comment) if comment and self._pattern else comment


def is_redacted(cell: str, original: str) -> bool:
    """True if `cell` is `original` with one or more substrings replaced by `PLACEHOLDER`."""
    return PLACEHOLDER in cell and fnmatchcase(original, "?*".join(map(glob.escape, cell.split(PLACEHOLDER))))


def strip_arguments(data: bytes) -> bytes:
    """The serialized clip without the arguments of its environment and wrappers, which can hold secrets.

    Raises `InvalidDataError` if `data` is corrupt.
    """
    clip = Clip.from_bytes(data)
    wrappers = [wrapper.model_copy(update={"arguments": {}}) for wrapper in clip.header.env.wrappers]
    if (env := clip.header.env.model_copy(update={"arguments": {}, "wrappers": wrappers})) == clip.header.env:
        return data
    return replace(clip, header=clip.header.model_copy(update={"env": env})).to_bytes()

"""Reads a label file or a bundle, and validates each row against the schema."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from pydantic import ValidationError

from freshrl.contracts import object_keys
from freshrl.contracts.errors import InvalidDataError, ObjectNotFoundError
from freshrl.labeling.errors import RequestError
from freshrl.labeling.label_files import formats
from freshrl.labeling.label_files.formats import BUNDLE_SUFFIX, BUNDLED_LABELS
from freshrl.labeling.label_files.schema import LabelRecord

MAX_FILE_BYTES = 512 << 20
"""Applies to a label file, and to each member of a bundle."""
MAX_ROWS = 1_000_000


class LabelFileReader:
    def __init__(self, path: Path, bundle: zipfile.ZipFile | None) -> None:
        self._bundle = bundle
        self.is_bundle = bundle is not None
        if bundle is None:
            _validate_size(path.name, path.stat().st_size)
        if (data := self._read_member(BUNDLED_LABELS) if self.is_bundle else path.read_bytes()) is None:
            raise RequestError(f"the bundle has no {BUNDLED_LABELS}")
        self.digest = hashlib.blake2b(data, digest_size=8).hexdigest()
        self.rows = _validate_records(
            formats.read_records(data, ".csv" if self.is_bundle else formats.get_suffix(path))
        )
        """Pairs of a source line, such as "line 2", and a record."""
        self.time_resolution = 1 if any(row.answered_at and row.answered_at.second for _, row in self.rows) else 60
        """In seconds. An export rounds times down to the second, and a spreadsheet may drop the seconds."""

    def read_clip(self, clip_id: str) -> bytes:
        """Raises `InvalidDataError` if the bundle's member is missing or corrupt."""
        member_name = object_keys.format_clip_key(clip_id)
        try:
            data = self._read_member(member_name)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InvalidDataError(f"the bundle's {member_name} is corrupt: {error}") from error
        if data is None:
            raise ObjectNotFoundError(f"the bundle has no {member_name}")
        return data

    def _read_member(self, name: str) -> bytes | None:
        if self._bundle is None or name not in self._bundle.NameToInfo:
            return None
        _validate_size(name, self._bundle.getinfo(name).file_size)
        return self._bundle.read(name)


@contextmanager
def open_label_file(path: Path) -> Iterator[LabelFileReader]:
    """Prefixes the message of any `RequestError` in the block with `path`."""
    is_bundle = formats.get_suffix(path) == BUNDLE_SUFFIX
    try:
        with zipfile.ZipFile(path) if is_bundle else nullcontext() as bundle:
            yield LabelFileReader(path, bundle)
    except (RequestError, zipfile.BadZipFile, zlib.error) as error:
        raise RequestError(f"nothing was imported from {path}: {error}") from error


def _validate_size(name: str, byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise RequestError(f"{name} has {byte_count:,} bytes, which is over {MAX_FILE_BYTES >> 20} MiB")


def _validate_records(records: Iterator[tuple[str, formats.Record]]) -> list[tuple[str, LabelRecord]]:
    rows = []
    for index, (source_line, record) in enumerate(records):
        if index == MAX_ROWS:
            raise RequestError(f"the file has over {MAX_ROWS:,} rows")
        try:
            rows.append((source_line, LabelRecord.model_validate(record)))
        except ValidationError as error:
            raise RequestError(f"{source_line}: {_describe_invalid_cell(error)}") from error
    return rows


def _describe_invalid_cell(error: ValidationError) -> str:
    first_error = error.errors()[0]
    column, reason = first_error["loc"][0], first_error["msg"].removeprefix("Value error, ")
    if first_error["type"] == "missing":
        return f"there is no {column}"
    if first_error["type"] == "string_pattern_mismatch":
        reason = "expected CLIP:STEP:KIND, as exported" if column == "task" else "control characters are not allowed"
    return f"{column} is {first_error['input']!r:.80}: {reason}"

"""Recognizes text that pandas or a spreadsheet has converted to a number, a boolean or a missing value."""

import math
import re

from freshrl.labeling.label_files.formulas import escape_cell, unescape_cell

MISSING_VALUES = frozenset(
    ("#n/a", "#n/a n/a", "#na", "-1.#ind", "-1.#qnan", "-nan", "1.#ind", "1.#qnan", "<na>", "n/a", "na", "nan", "none")
) | {"null", "inf", "-inf", "infinity"}
"""The default `na_values` of `pandas.read_csv`, and the floats that `to_json` writes as null. In lower case."""

INTEGER_PATTERN = re.compile(r"0|-?[1-9][0-9]*")
DECIMAL_PATTERN = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+|-?inf")
SCIENTIFIC_PATTERN = re.compile(r"-?[1-9](\.[0-9]+)?[eE][+-][0-9]+")
DECIMAL_TOLERANCE, SCIENTIFIC_TOLERANCE = 1e-9, 1e-5
"""Relative. `to_json` keeps 10 digits, and a spreadsheet's scientific notation keeps 6."""


def is_coerced(cell: str, original: str) -> bool:
    """True if reading and saving can turn the text `original` into `cell`, which is "" for a missing value."""
    if cell in (escape_cell(original), unescape_cell(original)):  # converted from or to CSV
        return True
    original = original.strip().lower()
    if not cell:
        return original in MISSING_VALUES
    if original in ("true", "false"):
        return cell.lower() == original
    try:
        number = float(original)
    except ValueError:
        return False
    if INTEGER_PATTERN.fullmatch(cell):
        return float(cell) == number
    if DECIMAL_PATTERN.fullmatch(cell):
        return math.isclose(float(cell), number, rel_tol=DECIMAL_TOLERANCE)
    return bool(SCIENTIFIC_PATTERN.fullmatch(cell)) and math.isclose(float(cell), number, rel_tol=SCIENTIFIC_TOLERANCE)


def is_coercible(text: str) -> bool:
    """True if `text` can be either argument of a successful `is_coerced` whose arguments differ."""
    if escape_cell(text) != text or unescape_cell(text) != text:
        return True
    try:
        float(text)
    except ValueError:
        return text.lower() in MISSING_VALUES or text.lower() in ("", "true", "false")
    return True

"""Reversible escaping of CSV cells that a spreadsheet would evaluate as formulas."""

import re

INNER_ESCAPE = "\N{MODIFIER LETTER APOSTROPHE}"
"""Not the ASCII apostrophe, which is literal text at these positions in files that version 0.5.0 exported."""

_LEADING_FORMULA = re.compile(r"[\s']*[=+\-@]")
_AFTER_SEPARATOR = r"(?<=[,;|\t\r\n])"
_BEFORE_FORMULA = rf'(?=[\s"{INNER_ESCAPE}]*[=+\-@])'
_BEFORE_SPACE = rf"(?={INNER_ESCAPE}* )"  # the reader skips a cell's leading spaces
_UNESCAPED = re.compile(f"{_AFTER_SEPARATOR}{_BEFORE_FORMULA}|^{_BEFORE_SPACE}")
_ESCAPED = re.compile(f"{_AFTER_SEPARATOR}{INNER_ESCAPE}{_BEFORE_FORMULA}|^{INNER_ESCAPE}{_BEFORE_SPACE}")


def escape_cell(text: str) -> str:
    """Quotes protect a cell only under the file's own separator, so every other separator can start a formula too."""
    return _UNESCAPED.sub(INNER_ESCAPE, f"'{text}" if _LEADING_FORMULA.match(text) else text)


def unescape_cell(cell: str) -> str:
    text = _ESCAPED.sub("", cell)
    return text[1:] if text.startswith("'") and _LEADING_FORMULA.match(text, 1) else text

"""The display format of an environment's score, whose scale is arbitrary."""

from decimal import Decimal

SIGNIFICANT_DIGITS = 3


def format_score(score: float) -> str:
    """At least one decimal, and as many more as `SIGNIFICANT_DIGITS` requires: 1,234.5, 25.0, 0.4, 0.00123."""
    decimal_count = len(f"{Decimal(f'{score:.{SIGNIFICANT_DIGITS}g}'):f}".partition(".")[2])
    return f"{score:z,.{max(1, decimal_count)}f}"

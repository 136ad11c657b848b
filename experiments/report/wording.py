"""Turns counts, lists and intervals into words."""

from collections.abc import Iterable

from experiments.report.intervals import Interval
from experiments.report.tables import Column


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def series(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def difference(interval: Interval, column: Column, unit: str = "") -> str:
    """Words a difference, as in "4.9 points higher (95% interval: −0.8 to +10.6)"."""
    size = f"{column.show(abs(interval.centre))} {unit}".strip()
    words = f"{size} {'higher' if interval.centre >= 0 else 'lower'}"
    if interval.half is None:
        return f"{words} (one seed)"
    return "{} (95% interval: {} to {})".format(words, *map(column.bound, interval.ends))

"""How messages spell a shape and a list."""

from collections.abc import Sequence

SHOWN = 5


def in_words(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


def some(names: Sequence[str]) -> str:
    """The first few names, and the count of the rest."""
    rest = f" and {len(names) - SHOWN:,} more" if len(names) > SHOWN else ""
    return ", ".join(names[:SHOWN]) + rest

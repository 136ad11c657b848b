"""How messages spell a shape and a list."""

from collections.abc import Sequence


def in_words(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


def some(names: Sequence[str], shown: int = 5) -> str:
    """Lists the first few names, and counts the rest."""
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest

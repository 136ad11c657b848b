"""Counts and verdicts as sentences, for the opening of a report."""

from collections.abc import Iterable

from experiments.report.tables import text
from experiments.report.verdicts import FAILS, HOLDS, KINDS, UNDECIDED, UNTESTED, Verdicts

NAMED = 3  # Claims that an opening names of each kind.


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def series(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def reproduces(table: str, rows: Verdicts) -> str:
    """Whether a table of the paper does, from the verdict on each of its rows."""
    found, total = {kind: len(rows.titles(kind)) for kind in KINDS}, len(rows.rows)
    if found[HOLDS] == total:
        lead = f"{table} reproduces"
    elif found[UNTESTED] == total:
        return f"**{table} cannot be judged yet.**"
    elif found[FAILS]:
        lead = f"{table} {'reproduces only in part' if found[HOLDS] else 'does not reproduce'}"
    elif found[HOLDS]:
        lead = f"{table} reproduces in part"
    else:
        lead = f"Whether {table} reproduces is undecided"
    verbs = {
        HOLDS: ("matches", "match"),
        FAILS: ("differs", "differ"),
        UNDECIDED: ("is undecided", "are undecided"),
        UNTESTED: ("lacks runs", "lack runs"),
    }
    parts = [f"{n} {verbs[kind][n > 1]}" for kind, n in found.items() if n]
    unmatched = [] if found[HOLDS] else ["none is shown to match"]
    return f"**{lead}:** of its {count(total, 'row')}, {series([*unmatched, *parts])}."


def findings(claims: Verdicts) -> str:
    """A list of the first claims that hold, and of those that do not."""
    lines = []
    for kind, lead in ((HOLDS, "Claims that hold"), (FAILS, "Claims that do not hold")):
        if titles := claims.titles(kind):
            more = f" And {len(titles) - NAMED} more." if len(titles) > NAMED else ""
            named = " ".join(f"“{text(title)}.”" for title in titles[:NAMED])
            lines.append(f"- **{lead}:** {named}{more}")
    return "\n".join(lines)

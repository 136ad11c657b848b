"""Turns counts, intervals and verdicts into the sentences that open a report."""

from collections.abc import Iterable, Mapping

from experiments.report.intervals import Interval
from experiments.report.tables import Column
from experiments.report.verdicts import FAILS, HOLDS, UNDECIDED, UNTESTED, Groups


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


def statements(groups: Groups, findings: Mapping[str, str], controls: Iterable[str]) -> str:
    """Returns the three statements about a paper, as a Markdown list.

    `findings` maps the titles of its main claims to the words that name them here.
    """

    def named(kind: str) -> str:
        return "; ".join(
            words for claim, words in findings.items() if groups.verdict(claim) == kind
        )

    doubts = [f"{named(FAILS) or 'none of its main claims is refuted'}."]
    for kind, lead in ((UNDECIDED, "Undecided"), (UNTESTED, "Not yet run")):
        doubts += [f"{lead}: {named(kind)}."] * bool(named(kind))
    return (
        f"- **What reproduces:** {named(HOLDS) or 'none of its main claims is confirmed yet'}.\n"
        f"- **What does not:** {' '.join(doubts)}\n"
        f"- **What our controls add:** {' '.join(controls) or 'they need `EXTRAS=1`.'}"
    )

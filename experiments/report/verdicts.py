"""The rules by which a claim holds. docs/protocol.md states them in words."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from experiments.report.contents import anchor
from experiments.report.intervals import Interval
from experiments.report.results import Missing
from experiments.report.tables import Bold, Column, Table, link

HOLDS, FAILS, UNDECIDED, UNTESTED = "holds", "does not hold", "undecided", "not tested"
ONE_SEED = "undecided: one seed"
KINDS = (HOLDS, FAILS, UNDECIDED, UNTESTED)

MARGINS = {"accuracy": 0.05, "mse": 0.003, "ssim": 0.02}


class Verdict(NamedTuple):
    verdict: str
    evidence: str
    parts: tuple[tuple[Column, Interval], ...] = ()  # The differences that the evidence quotes.


Judge = Callable[[], Verdict]
# A title and its judge, and perhaps how the heading of its table or figure begins.
Claim = tuple[str, Judge] | tuple[str, Judge, str]


def _verdict(interval: Interval, unit: Column, decide: Callable[[float, float], str]) -> Verdict:
    verdict = ONE_SEED if interval.half is None else decide(*interval.ends)
    return Verdict(verdict, f"{unit.title}: {unit.interval(interval)}", ((unit, interval),))


def above_zero(interval: Interval, unit: Column) -> Verdict:
    """Judges "A beats B" by whether the whole interval of A − B lies on one side of zero."""
    return _verdict(
        interval, unit, lambda low, high: HOLDS if low > 0 else FAILS if high < 0 else UNDECIDED
    )


def within(interval: Interval, margin: float, unit: Column) -> Verdict:
    """Judges "A matches B" by whether the whole interval of A − B lies within the margin."""

    def decide(low: float, high: float) -> str:
        if -margin <= low and high <= margin:
            return HOLDS
        return FAILS if low > margin or high < -margin else UNDECIDED

    return _verdict(interval, unit, decide)


def exact(holds: bool, evidence: str) -> Verdict:
    """Judges a claim that no seed bears on."""
    return Verdict(HOLDS if holds else FAILS, evidence)


def all_of(judged: Iterable[Verdict]) -> Verdict:
    """Judges a claim of several parts, which holds if each does, and fails if one does."""
    verdicts, evidence, parts = zip(*judged, strict=True)
    worst = next(v for v in (FAILS, UNTESTED, ONE_SEED, UNDECIDED, HOLDS) if v in verdicts)
    if len(set(verdicts)) > 1:  # The reader needs to know which part decides.
        evidence = tuple(map("{} [{}]".format, evidence, verdicts))
    return Verdict(worst, "; ".join(evidence), sum(parts, ()))


def untested(reason: str) -> Callable[[], Verdict]:
    return lambda: Verdict(UNTESTED, reason)


class Row(NamedTuple):
    claim: str
    verdict: Verdict
    section: str | None  # How the heading of its table or figure begins.

    @property
    def kind(self) -> str:
        """Returns the verdict as one of KINDS."""
        return self.verdict.verdict.partition(":")[0]


class Verdicts(list[Row]):
    """Prints as a table of Markdown."""

    def titles(self, kind: str) -> list[str]:
        """Returns the claims with one of the KINDS of verdict."""
        return [row.claim for row in self if row.kind == kind]

    def __str__(self) -> str:
        header = ["Claim", "Verdict", "Evidence", *["See"] * any(row.section for row in self)]
        shown = Table(header, labels=len(header))
        for claim, verdict, section in self:
            see = [link(section, f"#{anchor(section)}")] if section else []
            shown.add(claim, verdict.verdict, verdict.evidence, *see)
        return str(shown)


def table(claims: Iterable[Claim]) -> Verdicts:
    verdicts = Verdicts()
    for claim in claims:
        try:
            verdicts.append(Row(claim[0], claim[1](), claim[2] if len(claim) == 3 else None))
        except Missing:
            verdicts.append(Row(claim[0], Verdict(UNTESTED, "its runs are not finished"), None))
    return verdicts


def _workings(rows: Iterable[Row]) -> Table:
    """Returns each difference behind these verdicts, with the two means that give it."""
    shown = Table(["The numbers behind the verdicts", "Difference", "First", "Second"])
    for row in rows:
        shown.add(Bold(f"{row.claim}: {row.verdict.verdict}"), "", "", "")
        for unit, interval in row.verdict.parts:
            shown.add(unit.title, unit.interval(interval), *map(unit.show, interval.sides or ()))
        if not row.verdict.parts:
            shown.add(row.verdict.evidence, "", "", "")
    return shown


class Groups(dict[str, Verdicts]):
    """Tables of verdicts, each under its heading."""

    def verdict(self, claim: str) -> str:
        """Returns the verdict on the claim with this title, as one of KINDS."""
        return next(row.kind for group in self.values() for row in group if row.claim == claim)

    def workings(self) -> dict[str, Table]:
        """Returns a table for each section that verdicts link to, so their numbers stand there."""
        rows = [row for group in self.values() for row in group if row.kind != UNTESTED]
        sections = dict.fromkeys(row.section for row in rows if row.section)
        return {name: _workings(row for row in rows if row.section == name) for name in sections}

    def tally(self) -> Table:
        tally = Table(["Claims about", *KINDS])
        for title, group in self.items():
            tally.add(link(title, f"#{anchor(title)}"), *(len(group.titles(k)) for k in KINDS))
        return tally

    def __str__(self) -> str:
        return "\n\n".join(f"### {title}\n\n{group}" for title, group in self.items())

"""The rules by which a claim holds. docs/protocol.md states them in words."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from experiments.report.contents import anchor
from experiments.report.intervals import Interval
from experiments.report.results import Missing
from experiments.report.tables import Column, Table, link

HOLDS, FAILS, UNDECIDED, UNTESTED = "holds", "does not hold", "undecided", "not tested"
ONE_SEED = "undecided: one seed"
KINDS = (HOLDS, FAILS, UNDECIDED, UNTESTED)

MARGINS = {"accuracy": 0.05, "mse": 0.003, "ssim": 0.02}


class Verdict(NamedTuple):
    verdict: str
    evidence: str


Judge = Callable[[], Verdict]
# A title and its judge, and perhaps how the heading of its table or figure begins.
Claim = tuple[str, Judge] | tuple[str, Judge, str]


def _verdict(interval: Interval, unit: Column, decide: Callable[[float, float], str]) -> Verdict:
    verdict = ONE_SEED if interval.half is None else decide(*interval.ends)
    return Verdict(verdict, f"{unit.title}: {unit.interval(interval)}")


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


def all_of(parts: Iterable[Verdict]) -> Verdict:
    """Judges a claim of several parts, which holds if each does, and fails if one does."""
    verdicts, evidence = zip(*parts, strict=True)
    worst = next(v for v in (FAILS, UNTESTED, ONE_SEED, UNDECIDED, HOLDS) if v in verdicts)
    if len(set(verdicts)) > 1:  # The reader needs to know which part decides.
        evidence = tuple(map("{} [{}]".format, evidence, verdicts))
    return Verdict(worst, "; ".join(evidence))


def untested(reason: str) -> Callable[[], Verdict]:
    return lambda: Verdict(UNTESTED, reason)


class Verdicts(Table):
    def titles(self, kind: str) -> list[str]:
        """Returns the claims with one of the KINDS of verdict."""
        return [cells[0] for cells, _ in self.rows if cells[1].partition(":")[0] == kind]


def table(claims: Iterable[Claim]) -> Verdicts:
    rows = []
    for claim in claims:
        try:
            see = (link(section, f"#{anchor(section)}") for section in claim[2:])
            rows.append([claim[0], *claim[1](), *see])
        except Missing:
            rows.append([claim[0], UNTESTED, "its runs are not finished"])
    header = ["Claim", "Verdict", "Evidence", "See"][: max(map(len, rows), default=3)]
    verdicts = Verdicts(header, labels=len(header))
    for row in rows:
        verdicts.add(*row)
    return verdicts


class Groups(dict[str, Verdicts]):
    """Tables of verdicts, each under its heading."""

    def verdict(self, claim: str) -> str:
        """Returns the verdict on the claim with this title, as one of KINDS."""
        rows = (cells for group in self.values() for cells, _ in group.rows)
        return next(cells[1] for cells in rows if cells[0] == claim).partition(":")[0]

    def tally(self) -> Table:
        tally = Table(["Claims about", *KINDS])
        for title, group in self.items():
            tally.add(link(title, f"#{anchor(title)}"), *(len(group.titles(k)) for k in KINDS))
        return tally

    def __str__(self) -> str:
        return "\n\n".join(f"### {title}\n\n{group}" for title, group in self.items())

"""A row of the benchmark, its table and its plot."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from common.views import plots
from experiments.benchmark.timing import Measure
from experiments.report.tables import ABSENT, Table


class Row(NamedTuple):
    title: str
    ours: Measure
    against: str
    theirs: Measure
    is_speedup: bool  # The ratio is theirs ÷ ours and should be high. Else it is the inverse.
    must: float
    aim: float | None

    @property
    def ratio(self) -> float:
        return (self.theirs.median / self.ours.median) ** (1 if self.is_speedup else -1)

    def reaches(self, target: float) -> bool:
        return bool(self.ratio >= target if self.is_speedup else self.ratio <= target)

    def to_dict(self) -> dict[str, Any]:
        sides = {"ours": self.ours._asdict(), "theirs": self.theirs._asdict()}
        return self._asdict() | sides | {"ratio": self.ratio}


def faster(title: str, ours: Measure, other: str, theirs: Measure, must: float, aim: float) -> Row:
    return Row(title, ours, other, theirs, True, must, aim)


def within(
    title: str, ours: Measure, other: str, theirs: Measure, must: float, aim: float | None = None
) -> Row:
    return Row(title, ours, other, theirs, False, must, aim)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _cell(measure: Measure) -> str:
    varies = measure.low < measure.high
    spread = f" ({_number(measure.low)}–{_number(measure.high)})" if varies else ""
    memory = f"{measure.peak_mb:,.0f} MB" if measure.peak_mb else ""
    value = f"{_number(measure.median)} {measure.unit}{spread}"
    return ", ".join(filter(None, (value, measure.how, memory)))


def _ratio(row: Row) -> str:
    return f"{row.ratio:#.3g}×" + (" faster" if row.is_speedup else "")


def table(rows: Sequence[Row]) -> Table:
    result = Table(["What", "Ours", "Against", "Theirs", "Ratio", "Must", "Aim"], labels=7)
    for row in rows:
        targets = (
            f"{target:g}× {'met' if row.reaches(target) else 'MISSED'}" if target else ABSENT
            for target in (row.must, row.aim)
        )
        result.add(
            row.title, _cell(row.ours), row.against, _cell(row.theirs), _ratio(row), *targets
        )
    return result


def plot(rows: Sequence[Row]) -> Figure:
    figure, (axes,) = plots.panels(size=(10, 1 + 0.42 * len(rows)))
    shades = [plots.BLUE if row.reaches(row.must) else plots.RED for row in rows]
    places = range(len(rows))
    axes.barh(places, [row.ratio for row in rows], 0.5, color=shades)
    axes.plot([row.must for row in rows], places, "k|", markersize=16, label="must")
    axes.plot([row.aim or math.nan for row in rows], places, "d", color=plots.ORANGE, label="aim")
    names = (f"{row.title}\nagainst {row.against}: {_ratio(row)}" for row in rows)
    axes.set_yticks(places, list(map(plots.literal, names)), fontsize=8)
    axes.set(xscale="log", xlabel="ratio: higher is better where it says faster, else lower")
    axes.invert_yaxis()
    axes.legend(frameon=False)
    return figure

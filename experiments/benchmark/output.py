"""A row of the benchmark, its table and its plot."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from common.views import plots
from experiments.benchmark.timing import Measure
from experiments.report.tables import Table


class Row(NamedTuple):
    title: str
    ours: Measure
    against: str
    theirs: Measure
    is_speedup: bool = False  # The ratio is theirs ÷ ours and should be high. Else the inverse.

    @property
    def ratio(self) -> float:
        return (self.theirs.median / self.ours.median) ** (1 if self.is_speedup else -1)

    def to_dict(self) -> dict[str, Any]:
        sides = {"ours": self.ours._asdict(), "theirs": self.theirs._asdict()}
        return self._asdict() | sides | {"ratio": self.ratio}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Row":
        ours, theirs = Measure(**values["ours"]), Measure(**values["theirs"])
        return cls(values["title"], ours, values["against"], theirs, values["is_speedup"])


def faster(title: str, ours: Measure, other: str, theirs: Measure) -> Row:
    return Row(title, ours, other, theirs, is_speedup=True)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _cell(measure: Measure) -> str:
    varies = measure.low < measure.high
    spread = f" ({_number(measure.low)}–{_number(measure.high)})" if varies else ""
    memory = f"{measure.peak_mb:,.0f} MB" if measure.peak_mb else ""
    memory += f" ({measure.total_mb:,.0f} in all)" if memory and measure.total_mb else ""
    value = f"{_number(measure.median)} {measure.unit}{spread}"
    return ", ".join(filter(None, (value, measure.how, memory)))


def _ratio(row: Row) -> str:
    return f"{row.ratio:#.3g}× " + ("as fast" if row.is_speedup else "as much")


def table(rows: Sequence[Row]) -> Table:
    result = Table(["What", "Ours", "Against", "Theirs", "Ours is"], labels=5)
    for row in rows:
        result.add(row.title, _cell(row.ours), row.against, _cell(row.theirs), _ratio(row))
    return result


def plot(rows: Sequence[Row]) -> Figure:
    figure, (axes,) = plots.panels(size=(10, 1 + 0.42 * len(rows)))
    for is_speedup, shade, label in (
        (True, plots.BLUE, "speed: higher is better"),
        (False, plots.ORANGE, "cost: lower is better"),
    ):
        places = [i for i, row in enumerate(rows) if row.is_speedup == is_speedup]
        axes.barh(places, [rows[i].ratio - 1 for i in places], 0.5, 1, color=shade, label=label)
    names = (f"{row.title}\nagainst {row.against}: {_ratio(row)}" for row in rows)
    axes.set_yticks(range(len(rows)), list(map(plots.literal, names)), fontsize=8)
    axes.set(xscale="log", xlabel="ratio", ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.legend(frameon=False)
    return figure

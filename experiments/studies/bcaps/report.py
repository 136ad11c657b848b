"""The tables and figures of the report on B-Caps."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from bcaps.evaluation import figures as draw
from common.runs.record import Record
from experiments.report.results import Results
from experiments.report.tables import ABSENT, Column, Comparison, Table, Value, spread
from experiments.studies.bcaps import protocol as study
from experiments.studies.bcaps.protocol import BCAPS, FASHION, MNIST, VAE, WIDE_VAE, Model
from experiments.studies.plan import Run

SSIM, MSE, F1 = Column("SSIM"), Column("MSE", 4), Column("F1")
SCORES = {
    "ssim_paper": SSIM,
    "mse": MSE,
    "f1": F1,
    "ssim_paper_expected": Column("SSIM, expected z"),
    "mse_expected": Column("MSE, expected z", 4),
    "f1_expected": Column("F1, expected z"),
    "ssim": Column("SSIM, range 1"),
}
TITLES = {MNIST: "MNIST", FASHION: "Fashion-MNIST"}


def printed_count(printed: str) -> tuple[float, float]:
    """A count of Table II, and one unit of its last digit."""
    scale = {"K": 1e3, "M": 1e6}[printed[-1]]
    return float(printed[:-1]) * scale, scale / 10 ** len(printed[:-1].partition(".")[2])


def _datasets(results: Results) -> dict[str, str]:
    """The protocol's data sets by the title of what they became. An override leaves one."""
    names = {results.plan.config(VAE.run(dataset=d)).dataset: d for d in study.DATASETS}
    return {TITLES.get(name, name): dataset for name, dataset in names.items()}


def _scores(runs: list[Record]) -> list[Value]:
    """Each score's mean and spread over these seeds."""
    return [
        spread([run.metrics[name] for run in runs]) if name in runs[0].metrics else None
        for name in SCORES
    ]


def _scored(results: Results, subject: str, entries: Mapping[str, Sequence[Run]]) -> Table:
    table = Comparison(results, subject, [Column("Seeds", 0), *SCORES.values()])
    for title, runs in entries.items():
        table.entry(title, runs, lambda found: [len(found), *_scores(found)])
    return table


def _table_i(results: Results) -> Table:
    def measure(runs: list[Record]) -> list[Value]:
        metrics = runs[0].metrics
        beside = [(metrics[name], metrics[f"{name}_std"]) for name in ("ssim_paper", "mse")]
        return [*beside, *(metrics[name] for name in added)]

    added = {name: SCORES[name] for name in ("ssim", "ssim_paper_expected", "mse_expected")}
    added["encoder_parameters"] = Column("Encoder parameters", 0)
    table = Comparison(results, "Model", [SSIM, MSE, *added.values()])
    for model, paper in study.TABLE_I.items():
        table.entry(model.title, [model.run()], measure, [paper[:2], paper[2:]])
    return table


def _readings(results: Results) -> Table | None:
    """Table I's SSIM under each reading, if a run of either other one was tried."""
    _, *others = study.READINGS.values()
    if not results.attempted(run for models in others for m in models for run in m.seeds()):
        return None
    table = Table(["Model", "The paper", *(title.capitalize() for title in study.READINGS)])
    for row in zip(*study.READINGS.values(), strict=True):
        found = [results.finished(model.seeds()) for model in row]
        cells = (SSIM.show(_scores(runs)[0] if runs else None) for runs in found)
        paper = SSIM.show(study.TABLE_I[row[0]].ssim_paper)
        table.add(row[0].title, paper, *cells, records=(run for runs in found for run in runs))
    return table


def _table_ii(results: Results) -> Table:
    def counts(runs: list[Record]) -> list[Value]:
        found = {run.config["latent_dim"]: run.metrics["encoder_parameters"] for run in runs}
        return [found.get(size) for size in study.EVEN_SIZES]

    table = Comparison(results, "Model", [Column(f"L = {size}", 0) for size in study.EVEN_SIZES])
    for model, printed in study.TABLE_II.items():
        runs = [model.run(size) for size in study.EVEN_SIZES]
        table.entry(model.title, runs, counts, [printed_count(count)[0] for count in printed])
    return table


def _sweep(results: Results, dataset: str) -> Table:
    """The numbers behind Figs. 7 to 9."""
    models, names = (BCAPS, VAE, WIDE_VAE), ("ssim_paper", "f1")
    header = [f"{SCORES[name].title}: {model.title}" for name in names for model in models]
    table = Table(["L", *header])
    for size in study.SIZES:
        runs = [m.run(size, dataset) for m in models if m is not WIDE_VAE or size % 2 == 0]
        found = [results.get(model.run(size, dataset)) for model in models]
        cells = [
            SCORES[name].show(run.metrics.get(name)) if run else ABSENT
            for name in names
            for run in found
        ]
        table.add(size, *cells, note=results.note(runs), records=filter(None, found))
    return table


def _extras(results: Results, entries: Mapping[str, Sequence[Run]]) -> Table | None:
    """A table of our own runs, if the study had any of them."""
    planned = results.plan.configs(extras=False)
    ours = (r for runs in entries.values() for r in runs if results.plan.name(r) not in planned)
    return _scored(results, "Model", entries) if results.attempted(ours) else None


def _every_run(results: Results) -> Table:
    table = Table(["Run", "Final loss", *(column.title for column in SCORES.values())])
    for name, run in results.records.items():
        cells = map(Column.show, SCORES.values(), _scores([run]))
        table.add(name, f"{run.metrics['loss']:.3f}", *cells)
    return table


def tables(results: Results) -> dict[str, Any]:
    datasets = _datasets(results)
    samplings = {
        f"{model.title}, σ as {sigma}": [model.run()]
        for sigma, models in study.SAMPLINGS.items()
        for model in models
    }
    seeds = {f"{model.title}, L = 2": model.seeds() for model in (VAE, BCAPS, study.BCAPS_16)}
    for title, dataset in datasets.items():
        seeds |= {f"{m.title}, L = 10, {title}": m.seeds(10, dataset) for m in (VAE, BCAPS)}
    return {
        "table_i": _table_i(results),
        "readings": _readings(results),
        "table_ii": _table_ii(results),
        "samplings": _scored(results, "ε", samplings),
        "sweeps": {title: _sweep(results, dataset) for title, dataset in datasets.items()},
        "seeds": _extras(results, seeds),
        "controls": _extras(results, {model.title: model.seeds(10) for model in study.CONTROLS}),
        "every_run": _every_run(results),
    }


def _found(results: Results, runs: Mapping[str, Run]) -> dict[str, Record]:
    return {title: record for title, run in runs.items() if (record := results.get(run))}


def _reconstructions(
    results: Results, groups: Mapping[str, Mapping[str, Run]], class_name: str | None = None
) -> Figure | None:
    found = {title: runs for title, group in groups.items() if (runs := _found(results, group))}
    return draw.reconstructions(found, class_name) if found else None


def _curves(
    results: Results, models: Sequence[Model], sizes: Sequence[int], metric: str
) -> Figure | None:
    panels = {
        title: {m.title: results.finished(m.run(size, dataset) for size in sizes) for m in models}
        for title, dataset in _datasets(results).items()
    }
    runs = [run for lines in panels.values() for line in lines.values() for run in line]
    if not runs or any(metric not in run.metrics for run in runs):
        return None
    return draw.against_latent_dim(panels, metric, SCORES[metric].title)


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Those for which there are records."""

    def by_size(dataset: str) -> dict[str, dict[str, Run]]:
        return {
            model.title: {f"L = {size}": model.run(size, dataset) for size in study.SIZES}
            for model in (VAE, BCAPS)
        }

    samplings = {
        f"σ as {sigma}": {model.title: model.run() for model in models}
        for sigma, models in study.SAMPLINGS.items()
    }
    maps = _found(results, {model.title: model.run() for model in (VAE, study.BCAPS_16)})
    at_ten = {"L = 10": {model.title: model.run(10, FASHION) for model in (VAE, BCAPS)}}
    pictures, curves = partial(_reconstructions, results), partial(_curves, results)
    drawn = {
        "fig_2": pictures(samplings),
        "fig_3": draw.latent_maps(maps) if maps else None,
        "fig_4": pictures(by_size(MNIST)),
        "fig_5": pictures(by_size(FASHION), "Bag"),
        "fig_6": pictures(at_ten),
        "fig_7": curves((BCAPS, VAE), study.SIZES, "ssim_paper"),
        "fig_8": curves((BCAPS, VAE), study.SIZES, "f1"),
        "fig_9": curves((BCAPS, VAE, WIDE_VAE), study.EVEN_SIZES, "f1"),
    }
    return ((name, figure) for name, figure in drawn.items() if figure)

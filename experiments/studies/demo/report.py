"""The tables and figures of the demo's page."""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from bcaps.evaluation import figures as bcaps_figures
from cvl.evaluation import figures as cvl_figures
from experiments.report.results import Results
from experiments.report.tables import Table
from experiments.studies.bcaps.report import SCORES
from experiments.studies.cvl.report import COLUMNS, measures
from experiments.studies.demo.protocol import AUTOENCODERS, CVL, KMEANS


def tables(results: Results) -> dict[str, Any]:
    clustering = Table(["Method", "Accuracy (%)", "ARI", "Clusters in use"])
    for title, run in (("CVL", CVL), ("k-means", KMEANS)):
        cells: list[Any] = []
        if record := results.get(run):
            cells = [COLUMNS[k].show(measures(record.metrics)[k]) for k in ("accuracy", "ari")]
            cells.append(sum(map(bool, record.metrics["cluster_sizes"])))
        clustering.add(title, *cells, note=results.note([run]))
    names = ("mse", "ssim", "f1")
    decoding = Table(["Model", *(SCORES[name].title for name in names)])
    for title, run in AUTOENCODERS.items():
        metrics = record.metrics if (record := results.get(run)) else {}
        cells = [SCORES[name].show(metrics.get(name)) for name in names]
        decoding.add(title, *cells, note=results.note([run]))
    folders = {"cvl": results.plan.name(CVL), "bcaps": results.plan.name(AUTOENCODERS["B-Caps"])}
    return {"clustering": clustering, "decoding": decoding, "folders": folders}


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Those for which there are records."""
    if run := results.get(CVL):
        yield "fig_1", cvl_figures.prototypes(run, results.get(KMEANS))
        if "tsne" in run.arrays:
            yield "fig_2", cvl_figures.latent_maps(run, results.get(KMEANS))
    if found := {title: each for title, run in AUTOENCODERS.items() if (each := results.get(run))}:
        yield "fig_3", bcaps_figures.reconstructions({"": found})

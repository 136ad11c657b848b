"""The tables and figures of the demo's page."""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from bcaps.evaluation import figures as bcaps_figures
from cvl.evaluation import figures as cvl_figures
from cvl.templates.figures import templates_and_fits
from experiments.report.results import Results
from experiments.report.tables import Table, run_link
from experiments.studies.bcaps.report import SCORES
from experiments.studies.cvl.report import COLUMNS, ROUNDED, measures
from experiments.studies.demo.protocol import AUTOENCODERS, CVL, KMEANS, TEMPLATES
from experiments.studies.plan import Run


def _title(results: Results, title: str, run: Run) -> str:
    return run_link(title, results.plan.name(run)) if results.get(run) else title


def _answer(results: Results) -> str:
    """Words each model's score beside that of its baseline."""
    sentences = []
    cvl, kmeans = results.get(CVL), results.get(KMEANS)
    if cvl and kmeans and "accuracy" in kmeans.metrics:
        ours, theirs = (ROUNDED.show(measures(run.metrics)["accuracy"]) for run in (cvl, kmeans))
        sentences.append(
            f"CVL puts {ours}% of the images in the right cluster, and k-means {theirs}%."
        )
    if len(runs := results.finished(AUTOENCODERS.values())) == 2:
        ours, theirs = (SCORES["mse"].show(run.metrics["mse"]) for run in runs)
        sentences.append(
            f"B-Caps redraws them with a mean squared error (MSE) of {ours}, and a dense "
            f"variational autoencoder (VAE) with {theirs}."
        )
    return " ".join(sentences)


def tables(results: Results) -> dict[str, Any]:
    clustering = Table(["Method", "Accuracy (%)", "ARI", "Clusters in use"])
    for title, run in (("CVL", CVL), ("CVL with templates (ours)", TEMPLATES), ("k-means", KMEANS)):
        cells: list[Any] = []
        if record := results.get(run):
            cells = [COLUMNS[k].show(measures(record.metrics)[k]) for k in ("accuracy", "ari")]
            cells.append(sum(map(bool, record.metrics["cluster_sizes"])))
        clustering.add(_title(results, title, run), *cells, note=results.note([run]))
    names = ("mse", "ssim", "f1")
    decoding = Table(["Model", *(SCORES[name].title for name in names)])
    for title, run in AUTOENCODERS.items():
        metrics = record.metrics if (record := results.get(run)) else {}
        cells = [SCORES[name].show(metrics.get(name)) for name in names]
        decoding.add(_title(results, title, run), *cells, note=results.note([run]))
    shown = {"cvl": CVL, "templates": TEMPLATES, "bcaps": AUTOENCODERS["B-Caps"]}
    return {
        "answer": _answer(results),
        "clustering": clustering,
        "decoding": decoding,
        "folders": {model: results.names([run]) for model, run in shown.items()},
    }


def figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """Returns the figures for which there are records."""
    if run := results.get(CVL):
        yield "fig_1", cvl_figures.prototypes(run, results.get(KMEANS))
        if "tsne" in run.arrays:
            yield "fig_2", cvl_figures.latent_maps(run, results.get(KMEANS))
    if run := results.get(TEMPLATES):
        yield "fig_3", templates_and_fits(run)
    if records := {
        title: each for title, run in AUTOENCODERS.items() if (each := results.get(run))
    }:
        yield "fig_4", bcaps_figures.reconstructions({"": records})

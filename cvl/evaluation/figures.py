"""The paper's figures, drawn from records."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from common.runs.record import Record
from common.views import plots
from common.views.plots import BLUE, GREY, RED

MOST_CLASSES = 30  # Panels in Fig. 9.
RULES = ("activation", "reconstruction")


def _name(capsule: int) -> str:
    """Returns a capsule's label. A bare number beside a picture of a digit would read as one."""
    return f"c{capsule}"


def latent_maps(run: Record, kmeans: Record | None = None) -> Figure:
    """Fig. 1: t-SNE of the pixels and of each image's winning capsule."""
    arrays, maps = run.arrays, []
    labels, names = arrays.get("labels"), plots.labels(arrays.get("class_names", ()))
    if kmeans and "tsne" in kmeans.arrays:
        maps.append(("pixels, by label", kmeans.arrays["tsne"], labels, names))
    if labels is not None:
        maps.append(("capsules, by label", arrays["tsne"], labels, names))
    clusters = list(map(_name, range(run.config["num_clusters"])))
    maps.append(("capsules, by cluster", arrays["tsne"], arrays["clusters"], clusters))
    figure, grid = plots.panels(1, len(maps), (4.2, 3.8))
    for axes, letter, (title, points, groups, legend) in zip(grid, "abc", maps, strict=False):
        plots.scatter(axes, points, None if groups is None else groups[: len(points)], legend)
        axes.set(title=f"({letter}) {title}", xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
    return figure


def accuracy_curves(runs: Sequence[Record], best: Record) -> Figure:
    """Fig. 7: test accuracy after each epoch, under each rule of assignment that was followed."""
    rules = [rule for rule in RULES if f"test_accuracy_{rule}" in best.history[0]]
    figure, grid = plots.panels(1, len(rules), sharey=True)
    epochs = best.curve("epoch")
    shared = min((run.curve("epoch") for run in runs), key=len)  # Stored runs may be longer.
    for axes, letter, rule in zip(grid, "ab", rules, strict=False):
        column = f"test_accuracy_{rule}"
        if len(runs) > 1:
            for run in runs:
                (line,) = axes.plot(run.curve("epoch"), 100 * run.curve(column), GREY, lw=0.7)
            line.set_label("each seed")
            mean = np.mean([run.curve(column)[: len(shared)] for run in runs], axis=0)
            axes.plot(shared, 100 * mean, color=BLUE, label="mean")
        axes.plot(epochs, 100 * best.curve(column), ".-", color=RED, label="lowest final loss")
        axes.set_title(f"({letter}) by {rule}")
        plots.whole_numbers(axes, "epoch")
    grid[0].set_ylabel("test accuracy (%)")
    grid[0].legend(frameon=False)
    return figure


def boosting(run: Record) -> Figure:
    """Fig. 8: the boost logits at the end of each epoch, and the epoch's mean ranks."""
    figure, (logits, ranks) = plots.panels(1, 2)
    count, epochs = run.config["num_clusters"], run.curve("epoch")
    shown = slice(1 if len(epochs) > 2 else 0, None)  # As in the paper, from the second epoch.
    for i in range(count):
        style = {"color": plots.colour(i, count), "linewidth": 1, "marker": ".", "markersize": 3}
        logits.plot(epochs, run.curve(f"boost_logit_{i}"), **style)
        ranks.plot(epochs[shown], run.curve(f"mean_rank_{i}")[shown], label=_name(i), **style)
    ranks.axhline(1 / count, color="black", linestyle="--", linewidth=1, label="1/m")
    logits.set(title="(a) boost logits", ylim=(-0.03, 1.03))
    ranks.set_title("(b) mean ranks over each epoch")
    for axes in (logits, ranks):
        plots.whole_numbers(axes, "epoch")
    if count <= 20:
        figure.legend(title="capsule", loc="outside right center", frameon=False, fontsize=8)
    return figure


def class_activations(run: Record) -> Figure:
    """Fig. 9: each capsule's mean activation on each class, with the highest in red."""
    means = run.arrays["class_activations"][:MOST_CLASSES]
    names = np.array(plots.labels(run.arrays["class_names"]))[np.unique(run.arrays["labels"])]
    columns = min(5, len(means))
    figure, grid = plots.panels(math.ceil(len(means) / columns), columns, (2.2, 1.9), sharey=True)
    for axes, name, row in zip(grid, names, means, strict=False):
        axes.bar(range(len(row)), row, color=np.where(row == row.max(), RED, BLUE))
        axes.set_title(plots.literal(f"class {name}" if len(name) < 8 else name), fontsize=9)
        axes.set_xticks(range(0, len(row), math.ceil(len(row) / 10)))
        axes.tick_params(labelsize=8)
    for axes in grid[len(means) :]:
        axes.set_visible(False)
    figure.supxlabel("capsule", fontsize=10)
    figure.supylabel("mean activation", fontsize=10)
    return figure


def prototypes(run: Record, kmeans: Record | None = None) -> Figure:
    """Fig. 10: decoded prototypes, and the mean test image of each k-means cluster."""
    images = run.arrays["prototype_images"]
    rows = [
        "(a) hard prototype:\nover the images it wins",
        "(b) soft prototype:\nover all, weighted",
    ]
    if run.config.get("prototype_weights") == "uniform":
        rows[1] = rows[1].removesuffix(", weighted")
    if kmeans:
        images = np.concatenate([images, kmeans.arrays["prototype_images"]])
        rows.append("(c) k-means:\nthe mean image")
    figure, (axes,) = plots.panels(size=(9, 0.8 + 0.8 * len(rows)))
    sizes = run.metrics["cluster_sizes"]
    names = [_name(i) if size else f"{_name(i)}: empty" for i, size in enumerate(sizes)]
    plots.image_grid(axes, images, rows, names)
    axes.set_title("Each capsule's mean vector, decoded", fontsize=10)
    return figure


def transitions(run: Record) -> Figure:
    """Fig. 11: straight paths between soft prototypes, decoded."""
    images, pairs = run.arrays["transition_images"], run.arrays["transition_pairs"]
    halves = np.array_split(np.arange(len(pairs)), 2 if len(pairs) > 10 else 1)
    figure, grid = plots.panels(1, len(halves), (5, 0.3 + 0.36 * len(halves[0])))
    for axes, rows in zip(grid, halves, strict=True):
        plots.image_grid(axes, images[rows], [f"{_name(a)} → {_name(b)}" for a, b in pairs[rows]])
        axes.set_anchor("N")
    figure.suptitle("From one capsule's soft prototype to another's", fontsize=10)
    return figure


def of_clusters(run: Record) -> dict[str, Figure]:
    """Returns those of one run's figures that show nothing decoded."""
    figures = {}
    if run.config["boosting"]:
        figures["boosting"] = boosting(run)
    if "tsne" in run.arrays:
        figures["latent_maps"] = latent_maps(run)
    if "labels" in run.arrays:
        figures["accuracy"] = accuracy_curves([run], run)
        figures["class_activations"] = class_activations(run)
    return figures


def of_run(run: Record) -> dict[str, Figure]:
    """Returns the figures that one run can give."""
    return {"prototypes": prototypes(run), "transitions": transitions(run)} | of_clusters(run)

"""What a CVL run shows in its figures, its gallery and its explorer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from common.data.images import Dataset
from common.runs.record import Record
from common.training.steps import Batched
from common.views import explorer, planes
from common.views.run import Views
from cvl.evaluation import figures, gallery
from cvl.model import CVL
from cvl.prototypes import Assignment


def space_of(run: Record, assignment: Assignment, decoder: Any) -> explorer.Space:
    """Returns the explorer's map of the images' winning capsules."""
    tsne = run.arrays.get("tsne")
    winners = assignment.winning[: explorer.POINTS][: None if tsne is None else len(tsne)]
    how = "its first two principal components" if tsne is None else "t-SNE"
    return explorer.Space(
        f"The map places each image's winning capsule by {how}.",
        winners,
        planes.project(winners) if tsne is None else tsne[: len(winners)],
        decoder,
        assignment.clusters[: len(winners)],
        assignment.soft,
    )


def assigned(model: CVL, data: Dataset) -> tuple[Assignment, dict[str, Assignment], np.ndarray]:
    """Returns the clusters of the scored images and of each split, and the gallery's capsules."""
    batched, shown = Batched(model, model.config.batch_size), list[np.ndarray]()

    def encode(pixels: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the capsules, and keeps those of the images that the gallery shows."""
        for capsules in batched.parts(pixels):
            shown.extend(capsules[: gallery.most_shown(data) - len(shown)])
            yield capsules

    splits = {"test": data.test, "train": data.train} if data.held_out else {"train": data.train}
    assignments = {name: model.assign(images.pixels, encode) for name, images in splits.items()}
    scored = assignments.get("test") or model.assign(data.test.pixels, batched.parts)
    return scored, assignments, np.array(shown)


def of_run(run: Record, model: CVL, data: Dataset) -> Views:
    scored, assignments, capsules = assigned(model, data)
    page, files = gallery.of_run(run, data, assignments, capsules)
    space = space_of(run, scored, Batched(model.decode, 128))
    layers = [layer.get_weights() for layer in model.decoder.layers]
    if runnable := explorer.runnable(layers, model.decode, space.vectors):
        space = space._replace(decoder=runnable)
    return Views(figures.of_run(run), page, space, files)

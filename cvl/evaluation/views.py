"""What a CVL run shows in its figures, its gallery and its explorer."""

from collections.abc import Iterator

import numpy as np

from common.data.images import Dataset
from common.runs.record import Record
from common.training.steps import Batched
from common.views import explorer, planes
from common.views.run import Views
from cvl.evaluation import figures, gallery
from cvl.model import CVL
from cvl.prototypes import Assignment


def _space(run: Record, model: CVL, assignment: Assignment) -> explorer.Space:
    tsne = run.arrays.get("tsne")
    winners = assignment.winning[: explorer.POINTS][: None if tsne is None else len(tsne)]
    how = "its first two principal components" if tsne is None else "t-SNE"
    layers = [layer.get_weights() for layer in model.decoder.layers]
    return explorer.Space(
        f"The map places each image's winning capsule by {how}.",
        winners,
        planes.project(winners) if tsne is None else tsne[: len(winners)],
        explorer.runnable(layers, model.decode, winners) or Batched(model.decode, 128),
        assignment.clusters[: len(winners)],
        assignment.soft,
    )


def of_run(run: Record, model: CVL, data: Dataset) -> Views:
    batched, shown = Batched(model, model.config.batch_size), list[np.ndarray]()

    def encode(pixels: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the capsules, and keeps those of the images that the gallery shows."""
        for capsules in batched.parts(pixels):
            shown.extend(capsules[: gallery.most_shown(data) - len(shown)])
            yield capsules

    splits = {"test": data.test, "train": data.train} if data.held_out else {"train": data.train}
    assignments = {name: model.assign(images.pixels, encode) for name, images in splits.items()}
    page, files = gallery.of_run(run, data, assignments, np.array(shown))
    scored = assignments.get("test") or model.assign(data.test.pixels, batched.parts)
    return Views(figures.of_run(run), page, _space(run, model, scored), files)

"""What a CVL run shows in its figures, its gallery and its explorer."""

from collections.abc import Iterator

import numpy as np

from common.data.images import Dataset
from common.runs.record import Record
from common.training.steps import Batched
from common.views import explorer, gallery, planes
from common.views.run import Views
from cvl.evaluation import figures
from cvl.model import CVL
from cvl.prototypes import Assignment


def _sections(run: Record, data: Dataset, found: Assignment) -> Iterator[gallery.Section]:
    """Each cluster's hard prototype, with the images that activate its capsule most and least."""
    for cluster, prototype in enumerate(run.arrays["prototype_images"][0]):
        members, scores = np.flatnonzero(found.clusters == cluster), found.activations[:, cluster]
        if not len(members):
            yield gallery.Section(f"Cluster {cluster}: empty", "It wins no image.", {})
            continue
        most, least = (
            [gallery.card(data, row, f"activation {scores[row]:.2f}") for row in rows]
            for rows in gallery.ends(members[np.argsort(-scores[members], kind="stable")])
        )
        rows = {"Prototype": [gallery.Card([prototype], [])], "Most typical": most}
        note = f"It wins {len(members):,} of the images, or {len(members) / len(scores):.1%}."
        yield gallery.Section(f"Cluster {cluster}", note, rows | {"Least typical": least})


def _space(run: Record, model: CVL, found: Assignment) -> explorer.Space:
    tsne = run.arrays.get("tsne")
    winners = found.winning[: explorer.POINTS][: None if tsne is None else len(tsne)]
    how = "its first two principal components" if tsne is None else "t-SNE"
    own = "decoder" in model.own_networks
    return explorer.Space(
        f"The map places each image's winning capsule by {how}.",
        winners,
        planes.project(winners) if tsne is None else tsne[: len(winners)],
        Batched(model.decode, 128) if own else [x.get_weights() for x in model.decoder.layers],
        found.clusters[: len(winners)],
        found.soft,
    )


def of_run(run: Record, model: CVL, data: Dataset) -> Views:
    capsules = Batched(model, model.config.batch_size).parts(data.test.pixels)
    found = Assignment.of(capsules, run.arrays["clusters"], model.config.prototype_weights)
    return Views(figures.of_run(run), list(_sections(run, data, found)), _space(run, model, found))

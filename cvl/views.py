"""What a CVL run shows in its gallery and its explorer."""

import numpy as np

from common import planes
from common.data.images import Dataset
from common.pages import explorer, gallery
from common.records import Record
from cvl import prototypes
from cvl.model import CVL


def sections(run: Record, data: Dataset, capsules: np.ndarray) -> list[gallery.Section]:
    """Each cluster's hard prototype, with the images that activate its capsule most and least."""
    activations, clusters = prototypes.activations(capsules), prototypes.assign(capsules)
    found = []
    for cluster, prototype in enumerate(run.arrays["prototype_images"][0]):
        members, scores = np.flatnonzero(clusters == cluster), activations[:, cluster]
        if not len(members):
            found.append(gallery.Section(f"Cluster {cluster}: empty", "It wins no image.", {}))
            continue
        most, least = (
            [gallery.card(data, row, f"activation {scores[row]:.2f}") for row in rows]
            for rows in gallery.ends(members[np.argsort(-scores[members], kind="stable")])
        )
        rows = {"Prototype": [gallery.Card([prototype], [])], "Most typical": most}
        note = f"It wins {len(members):,} of the images, or {len(members) / len(clusters):.1%}."
        found.append(gallery.Section(f"Cluster {cluster}", note, rows | {"Least typical": least}))
    return found


def space(run: Record, model: CVL, capsules: np.ndarray) -> explorer.Space:
    capsules, tsne = capsules[: explorer.POINTS], run.arrays.get("tsne")
    capsules = capsules if tsne is None else capsules[: len(tsne)]
    winners = prototypes.winning(capsules)
    hidden, pixels = (tuple(layer.get_weights()) for layer in model.decoder.layers)
    how = "its first two principal components" if tsne is None else "t-SNE"
    return explorer.Space(
        f"The map places each image's winning capsule by {how}.",
        winners,
        planes.project(winners) if tsne is None else tsne[: len(winners)],
        (hidden, pixels),
        prototypes.assign(capsules),
        run.arrays["soft_prototypes"],
    )

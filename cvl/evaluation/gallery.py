"""A CVL run's gallery and its table of clusters, over the test and the training images."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from common.data import viewing
from common.data.images import Dataset, Images, to_bytes, to_unit
from common.errors import UserError
from common.graph import neighbours
from common.graph.duplicates import Duplicates
from common.runs import spreadsheets
from common.runs.record import Record
from common.views import pages
from common.views.album import Album
from cvl.prototypes import Assignment

MOST_SHOWN = 20_000  # Each adds its pixels to the page.
MOST_VALUES = 50_000_000
THUMBNAIL = 256

Describe = Callable[[np.ndarray], Mapping[str, np.ndarray]]  # From N images to columns [N].


def most_shown(data: Dataset) -> int:
    """Returns the most images that the page shows."""
    return min(MOST_SHOWN, MOST_VALUES // data.train.pixels[0].size)


def _thumbnails(run: Record, names: list[str]) -> dict[int, bytes]:
    """Makes thumbnails of the pictures that the run resized, if their files are still there."""
    thumbnails, folder = {}, Path(run.config["dataset"]).expanduser()
    for row, name in enumerate(names if run.config["image_size"] and folder.is_dir() else ()):
        with contextlib.suppress(UserError):
            thumbnails[row] = viewing.thumbnail(
                viewing.read(str(folder / name), THUMBNAIL), THUMBNAIL
            )
    return thumbnails


def of_run(
    run: Record,
    data: Dataset,
    assignments: Mapping[str, Assignment],
    capsules: np.ndarray,
    describe: Describe | None = None,
    picture: str = "decoded prototype",
) -> tuple[Callable[[], str], dict[str, bytes]]:
    """Returns the function that renders the gallery, and the files that go beside it.

    `assignments` holds each split that is shown, and `capsules` those of its `most_shown` images.
    `describe` adds columns to the table, and `picture` says what stands for a cluster.
    """
    splits: dict[str, Images] = {split: getattr(data, split) for split in assignments}
    most, rows = most_shown(data), []
    for split, images in splits.items():
        activations, clusters = assignments[split].activations, assignments[split].clusters
        more = describe(images.pixels) if describe else {}
        for row, (name, cluster) in enumerate(zip(images.names(), clusters, strict=True)):
            label = "" if images.labels is None else data.class_names[images.labels[row]]
            cells = {"source": str(name), "split": split, "cluster": cluster}
            cells |= {"activation": activations[row, cluster], "label": label}
            rows.append(cells | {title: column[row] for title, column in more.items()})

    shown = {key: [row[key] for row in rows[:most]] for key in rows[0]}
    pixels = np.concatenate([images.pixels[:most] for images in splits.values()])[:most]
    thumbnails = _thumbnails(run, shown["source"])
    files = {f"thumbnails/{row}.jpg": content for row, content in thumbnails.items()}
    pictures = [
        f"thumbnails/{row}.jpg"
        if row in thumbnails
        else pages.picture_uri(to_bytes(to_unit(image)))
        for row, image in enumerate(pixels)
    ]
    note = f"All {len(rows):,} {'test and ' * data.held_out}training images."
    if len(rows) > most:
        note = (
            f"{most:,} of {len(rows):,} images, any test images first. clusters.csv has them all."
        )
    activation = np.array(shown["activation"])
    duplicates = Duplicates.of_equal_rows(pixels)
    album = Album(
        shown["source"],
        np.array(shown["cluster"]),
        run.config["num_clusters"],
        activation,
        activation,
        neighbours.surroundings(capsules.reshape(len(capsules), -1), duplicates.originals),
        duplicates,
        shown["label"],
        pictures,
        note=f"{note} The small picture in each heading is the cluster's {picture}.",
        certainty="Activation",
        small=not thumbnails and max(pixels.shape[1:3]) <= 64,
        prototypes=list(map(pages.picture_uri, run.arrays["prototype_images"][0])),
    )
    table = spreadsheets.to_csv(rows).encode(errors="backslashreplace")
    return lambda: album.page(**pages.heading(run, data)), files | {"clusters.csv": table}

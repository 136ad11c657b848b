"""The folder that holds a grouping: its embeddings, model, table and gallery."""

import contextlib
import os
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from common import files
from common.errors import UserError
from common.runs import model_file, provenance, spreadsheets
from common.views.album import Album
from cvl.evaluation import scores
from cvl.photos import library
from cvl.photos.sources import Source

MARKER, TABLE, GALLERY, SKIPPED = "clusters.json", "clusters.csv", "gallery.html", "skipped.csv"


def check(folder: Path) -> None:
    """Refuses a folder that holds anything but a grouping."""
    if (folder / MARKER).exists() and "config" in files.read_json(folder / MARKER):
        return
    if folder.is_file() or any(folder.glob("[!.]*")):
        raise UserError(f"{folder} is not empty and holds no clusters: choose another folder")


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """The marker comes first, so that no reader takes the thumbnails for input."""
    check(folder)
    with files.locked(folder):
        if not (folder / MARKER).exists():
            files.write_json(folder / MARKER, {"config": None})
        yield


def scored(labels: list[str] | None, clusters: np.ndarray) -> dict[str, float]:
    """On those that have a label."""
    written = np.array(labels or [""] * len(clusters))
    if len(set(written[known := written != ""])) < 2:
        return {}
    return {
        "labelled": int(known.sum()),
        "accuracy": scores.accuracy(written[known], clusters[known]),
        "ami": float(adjusted_mutual_info_score(written[known], clusters[known])),
    }


def _root(folder: Path, pictures: Path | None) -> str | None:
    """The originals' folder, as seen from the page."""
    with contextlib.suppress(ValueError):  # On Windows, no path leads to another drive.
        if pictures:
            path = Path(os.path.relpath(pictures.resolve(), folder.resolve())).as_posix()
            return f"./{urllib.parse.quote(os.fsencode(path))}/"
    return None


def write(folder: Path, source: Source, found: Any, origin: Path | None) -> dict[str, Any]:
    """Writes a `Grouping` of what was read from `origin`. Returns the content of the marker."""
    config, metrics = found.model.config, scored(source.labels, found.clusters)
    count, root = config.num_clusters, origin if origin and origin.is_dir() else None
    bad = [(os.path.relpath(path, root) if root else path, why) for path, why in source.bad]
    note = f"{len(source.names):,} {'pictures' if config.backbone else 'rows'} in {count} clusters"
    note += ", a count that was found." if found.by_count else "."
    if metrics:
        note += " Against the labels of {labelled:,}, which only score: ".format(**metrics)
        note += "accuracy {accuracy:.1%}, AMI {ami:.2f}.".format(**metrics)
    album = Album(
        source.names,
        found.clusters,
        count,
        found.confidence,
        found.typicality,
        found.survey,
        source.labels,
        pictures=source.digests and list(map(library.thumbnail, source.digests)),
        note=note,
        root=_root(folder, root),
        counts=found.by_count,
        bad=bad,
    )
    page = album.page(title=f"Clusters of {origin.resolve().name if origin else 'X'}")
    result = {
        "config": config.to_dict(),
        "cluster_sizes": np.bincount(found.clusters, minlength=count).tolist(),
        "duplicates": int((found.survey.originals >= 0).sum()),
        "skipped": len(bad),
        "silhouette_by_count": found.by_count,
        "metrics": metrics,
        "provenance": provenance.source() | {"versions": provenance.versions()},
    }
    model_file.write(found.model, folder / "model.keras")
    files.write_text(folder / TABLE, album.table())
    files.write_text(folder / GALLERY, page)
    library.drop_thumbnails(folder, source.digests or ())
    (folder / SKIPPED).unlink(missing_ok=True)
    if bad:
        rows = [{"source": name, "reason": reason} for name, reason in bad]
        files.write_text(folder / SKIPPED, spreadsheets.to_csv(rows))
    files.write_json(folder / MARKER, result)
    return result

"""The folder that holds a grouping: its embeddings, model, table and gallery."""

import contextlib
import dataclasses
import hashlib
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from common import files
from common.errors import UserError
from common.runs import model_file, provenance, spreadsheets
from cvl.evaluation import scores
from grouping import migrate
from grouping.output import export, gallery
from grouping.review.corrections import Corrections
from grouping.review.identity import Identities
from grouping.stages import Grouping

log = logging.getLogger(__name__)

MARKER, TABLE, GALLERY, SKIPPED = "clusters.json", "clusters.csv", "gallery.html", "skipped.csv"
MODEL = "model.keras"


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _marker(folder: Path) -> dict[str, Any] | None:
    stored = files.read_json(folder / MARKER) if (folder / MARKER).exists() else {}
    return stored if "config" in stored else None


def default_for(origin: Path) -> Path:
    """Returns runs/clusters-NAME, with a suffix if that folder holds another input's grouping."""
    origin = origin.resolve()
    folder = Path("runs", f"clusters-{origin.name if origin.is_dir() else origin.stem}")
    suffixed = folder.with_name(f"{folder.name}-{_hash(os.fsencode(origin))[:6]}")
    other = (marker := _marker(folder)) and migrate.grouping_input(marker)
    is_taken = other and Path(other).expanduser().resolve() != origin
    return suffixed if is_taken or suffixed.exists() else folder


def backbone_of(folder: Path) -> str | None:
    """Returns the backbone that the folder's grouping used. Its model does not hold that path."""
    return ((_marker(folder) or {}).get("config") or {}).get("backbone")


def _protect_table(folder: Path, marker: dict[str, Any], inputs: Iterable[Path | None]) -> None:
    """Refuses to replace a clusters.csv that is an input, or that someone has edited."""
    if not (table := folder / TABLE).exists():
        return
    remedy = "move it out of that folder, or choose another folder"
    if any(path and path.is_file() and path.samefile(table) for path in inputs):
        raise UserError(f"{table} is an input, and this run would replace it: {remedy}")
    if "table_hashes" in marker and _hash(table.read_bytes()) not in marker["table_hashes"]:
        raise UserError(f"{table} was edited, and this run would replace it: {remedy}")


@contextlib.contextmanager
def claimed(
    folder: Path, origin: Path | None, inputs: Iterable[Path | None] = ()
) -> Iterator[None]:
    """Holds the folder for a grouping of `origin`, or refuses it untouched."""
    marker = _marker(folder)
    if not marker and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise UserError(f"{folder} is not empty and holds no clusters: choose another folder")
    _protect_table(folder, marker or {}, [origin, *inputs])
    with files.locked(folder):
        if not marker:  # The marker comes first, so that no reader takes the thumbnails for input.
            described = {"config": None, "input": origin and str(origin.resolve())}
            files.write_json(folder / MARKER, described | {"table_hashes": []})
        yield


def _replace_table(folder: Path, text: str) -> list[str]:
    """Writes clusters.csv so that a kill at any moment leaves its hash in the marker."""
    table, marker = folder / TABLE, files.read_json(folder / MARKER)
    _protect_table(folder, marker, ())  # It may have been edited while the pictures were embedded.
    content = text.encode(errors="backslashreplace")
    old = [_hash(table.read_bytes())] if table.exists() else []
    if old and "table_hashes" not in marker:  # Nothing tells whether it was edited.
        shutil.copyfile(table, folder / f"clusters-{old[0][:6]}.csv")
    files.write_json(folder / MARKER, marker | {"table_hashes": [*old, _hash(content)]})
    files.write_bytes(table, content)
    return [_hash(content)]


def scored(labels: list[str] | None, clusters: np.ndarray) -> dict[str, float]:
    """Scores the clusters against the labels, on the rows that have one."""
    written = np.array(labels or [""] * len(clusters))
    if len(set(written[known := written != ""])) < 2:
        return {}
    return {
        "labelled": int(known.sum()),
        "accuracy": scores.accuracy(written[known], clusters[known]),
        "ami": float(adjusted_mutual_info_score(written[known], clusters[known])),
    }


def write(
    folder: Path,
    identities: Identities,
    result: Grouping,
    corrections: Corrections,
    count: int | None,
    origin: Path | None,
    folders: str | None = None,
) -> dict[str, Any]:
    """Writes the grouping of what was read from `origin`. Returns the content of the marker.

    `count` is the number of clusters that was asked for, if any.
    """
    source = identities.source
    config, metrics = result.model.config, scored(source.labels, result.clusters)
    notices = gallery.notices(result, corrections, count)
    for notice in notices:
        log.warning("%s", notice)
    # A browser finds unsaved corrections by this, also after the folder has moved.
    gallery_id = (_marker(folder) or {}).get("gallery_id") or _hash(bytes(folder.resolve()))[:16]
    album = dataclasses.replace(
        gallery.album_of(source, result, metrics, folder, origin),
        notices=notices,
        review=gallery.review_of(identities, result, corrections, gallery_id),
    )
    page = album.page(title=f"Clusters of {origin.resolve().name if origin else 'X'}")
    corrections.write(folder, identities)
    summary = {
        "config": config.to_dict(),
        "input": origin and str(origin.resolve()),
        "table_hashes": _replace_table(folder, album.table()),
        "gallery_id": gallery_id,
        "cluster_sizes": np.bincount(result.clusters).tolist(),
        "groups": result.model.preparation.groups,
        "clear_structure": bool(result.cut.is_clear),
        "duplicates": int((result.duplicates.duplicate_of >= 0).sum()),
        "skipped": len(album.unread),
        "score_by_count": result.cut.scores_by_count,
        "summary": album.note,
        "columns": list(source.roles),
        "metrics": metrics,
        "provenance": provenance.source() | {"versions": provenance.versions()},
    }
    model_file.write(result.model, folder / MODEL)
    files.write_text(folder / GALLERY, page)
    (folder / SKIPPED).unlink(missing_ok=True)
    if album.unread:
        rows = [{"source": name, "reason": reason} for name, reason in album.unread]
        files.write_text(folder / SKIPPED, spreadsheets.to_csv(rows))
    files.write_json(folder / MARKER, summary)
    if folders and source.paths:
        groups = result.model.preparation.groups
        exported = export.write(source.paths, source.keys, result.clusters, groups, folder, folders)
        return summary | {"exported": exported}
    return summary

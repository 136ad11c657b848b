"""Describes a grouping for its gallery."""

import contextlib
import os
import urllib.parse
from pathlib import Path

import numpy as np

from common.views.album import Album, Review
from grouping import stages
from grouping.inputs.sources import Source
from grouping.pictures import cache
from grouping.review.corrections import Corrections
from grouping.stages import Grouping

OTHER_COUNTS = 14  # The page can show this many other cuts at once.
MOST_OTHER_GROUPS = 60


def summary(source: Source, result: Grouping, metrics: dict[str, float]) -> list[str]:
    """Returns the sentences that describe the result, in the log and on the page."""
    noun = "pictures" if source.pictures else "rows"
    first = f"{len(source.names):,} {noun} in {result.clusters.max() + 1} groups"
    if result.model.preparation.groups:
        first += ", with your corrections"
    elif result.cut.scores_by_count and result.cut.is_clear:
        first += ", whose number was chosen automatically"
    sentences = [f"{first}.", *[stages.UNCLEAR] * (not result.cut.is_clear)]
    if metrics:
        sentences.append(
            "Against the {labelled:,} labels, which the grouping never saw, the accuracy is "
            "{accuracy:.1%} and the AMI {ami:.2f}.".format(**metrics)
        )
    return sentences


def _address(folder: Path, pictures: Path | None) -> str | None:
    """Returns the address of the originals' folder, as seen from the page."""
    with contextlib.suppress(ValueError):  # On Windows, no path leads to another drive.
        if pictures:
            path = Path(os.path.relpath(pictures.resolve(), folder.resolve())).as_posix()
            return f"./{urllib.parse.quote(os.fsencode(path))}/"
    return None


def _other_cuts(source: Source, result: Grouping) -> dict[int, np.ndarray]:
    """Cuts the graph into the counts near the chosen one, and into those that scored best.

    A row that the graph left out follows the nearest row that it holds.
    """
    graph, count, scores = result.graph, result.clusters.max() + 1, result.cut.scores_by_count
    nearby = sorted(range(2, 2 * count + OTHER_COUNTS), key=lambda other: abs(other - count))
    wanted = dict.fromkeys([*sorted(scores, key=scores.__getitem__)[::-1][:4], *nearby])
    most = min(MOST_OTHER_GROUPS, len(graph.rows) // 3)
    counts = [other for other in wanted if other <= most and other != count][:OTHER_COUNTS]
    if not counts or count > MOST_OTHER_GROUPS:
        return {}
    leaders = graph.nearest_rows(source.vectors)[result.duplicates.originals]
    cuts = {}
    for other in sorted(counts, reverse=True):  # The largest computes the eigenvectors for all.
        clusters = graph.cuts.into(other)[leaders]
        cuts[other] = np.argsort(-np.bincount(clusters), kind="stable").argsort()[clusters]
    return cuts


def album_of(
    source: Source,
    result: Grouping,
    corrections: Corrections,
    metrics: dict[str, float],
    folder: Path,
    origin: Path | None,
) -> Album:
    root = origin if origin and origin.is_dir() else None
    review = None
    if result.model.config.method != "paper":
        is_corrected = corrections.numbered(source.keys)[0] >= 0
        review = Review(_other_cuts(source, result), np.flatnonzero(is_corrected))
    return Album(
        source.names,
        result.clusters,
        result.clusters.max() + 1,
        result.confidence,
        result.typicality,
        result.surroundings,
        result.duplicates,
        source.labels,
        pictures=list(map(cache.thumbnail, source.keys)) if source.paths else None,
        note=" ".join(summary(source, result, metrics)),
        roles=source.roles,
        root=_address(folder, root),
        sizes=source.pictures.sizes if source.pictures and source.paths else None,
        groups=result.model.preparation.groups,
        scores_by_count=result.cut.scores_by_count,
        review=review,
        unread=[
            (os.path.relpath(path, root) if root else path, why) for path, why in source.unread
        ],
    )

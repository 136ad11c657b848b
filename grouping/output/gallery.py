"""Describes a grouping for its gallery."""

import contextlib
import os
import urllib.parse
from pathlib import Path

import numpy as np

from common.data.wording import some
from common.views.album import Album, Review
from grouping import stages
from grouping.inputs.sources import Source
from grouping.pictures import cache
from grouping.review.corrections import Corrections
from grouping.review.identity import Identities
from grouping.stages import Grouping

OFFERED_COUNTS = 15  # The page's menu offers this many numbers of groups.
MOST_OFFERED_GROUPS = 60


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


def notices(result: Grouping, corrections: Corrections, count: int | None) -> list[str]:
    """Returns the warnings that say where the result is not what the person asked for."""
    sentences, found = [], result.clusters.max() + 1
    if count and count != found and result.model.preparation.groups:
        sentences.append(
            f"You asked for {count} groups, but your corrections make {found}, and they come "
            f"first. For {count} groups without them, choose that number in the gallery's menu, "
            "or write to another folder."
        )
    if corrections.waiting:
        sentences.append(
            f"{len(corrections.waiting):,} corrections name nothing in the input, and are kept for "
            f"a later run: {some([line.source for line in corrections.waiting])}."
        )
    return sentences


def _address(folder: Path, pictures: Path | None) -> str | None:
    """Returns the address of the originals' folder, as seen from the page."""
    with contextlib.suppress(ValueError):  # On Windows, no path leads to another drive.
        if pictures:
            path = Path(os.path.relpath(pictures.resolve(), folder.resolve())).as_posix()
            return f"./{urllib.parse.quote(os.fsencode(path))}/"
    return None


def _offered_cuts(result: Grouping) -> dict[int, np.ndarray]:
    """Cuts the graph into the counts that scored best, and into those near the shown one."""
    count, scores = int(result.clusters.max()) + 1, result.cut.scores_by_count
    if count > MOST_OFFERED_GROUPS:
        return {}
    nearby = sorted(range(2, 2 * count + OFFERED_COUNTS), key=lambda other: abs(other - count))
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:4]
    most = min(MOST_OFFERED_GROUPS, len(result.graph.rows) // 3)
    counts = [other for other in dict.fromkeys([*best, *nearby]) if other <= most]
    counts = [int(result.cut.clusters.max()) + 1, *counts]  # The run's own, before corrections.
    return {other: result.into(other) for other in list(dict.fromkeys(counts))[:OFFERED_COUNTS]}


def review_of(
    identities: Identities, result: Grouping, corrections: Corrections, gallery_id: str
) -> Review | None:
    """Returns what the page needs for corrections. The paper's method takes none."""
    if result.model.config.method == "paper":
        return None
    decided = corrections.decided | dict.fromkeys(corrections.listed, "moved")
    cuts = _offered_cuts(result)
    return Review(cuts, identities.fingerprints, decided, corrections.kept, gallery_id)


def album_of(
    source: Source, result: Grouping, metrics: dict[str, float], folder: Path, origin: Path | None
) -> Album:
    root = origin if origin and origin.is_dir() else None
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
        unread=[
            (os.path.relpath(path, root) if root else path, why) for path, why in source.unread
        ],
    )

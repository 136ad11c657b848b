"""The gallery of a clustering, which reaches every picture, and the same content as a table."""

import base64
import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from common.graph.duplicates import Duplicates
from common.graph.neighbours import Surroundings
from common.runs import spreadsheets
from common.views import pages

FENCE = 3  # An outlier score is odd if it lies this many interquartile ranges above the quartiles.
# The scores of embeddings are bounded and seldom pass that fence, so this share is always shown.
LEAST_ODD = 0.02


class Review(NamedTuple):
    """What a page needs to let a person correct the grouping."""

    cuts: Mapping[int, np.ndarray]  # The uncorrected clusters [N] for several numbers of groups.
    fingerprints: Sequence[str]  # The saved file recognises each picture by these.
    decided: Mapping[int, str]  # How the person decided the group of some rows, in earlier reviews.
    kept: Sequence[int]  # The copies that they chose to keep.
    gallery_id: str  # This is the same for every page that is written to one folder.


def _packed(array: np.ndarray, dtype: str) -> str:
    """Encodes an array for the page, which reads it far more quickly than JSON numbers."""
    return base64.b64encode(np.ascontiguousarray(array, dtype).tobytes()).decode()


@dataclasses.dataclass(frozen=True)
class Album:
    """Every array and list has an entry for each of N pictures, or rows of a table."""

    names: Sequence[str]
    clusters: np.ndarray
    count: int  # The number of clusters, including empty ones.
    confidence: np.ndarray
    typicality: np.ndarray  # The highest of a cluster is shown first.
    surroundings: Surroundings
    duplicates: Duplicates
    labels: Sequence[str] | None = None
    pictures: Sequence[str] | None = None  # Their addresses.
    note: str = ""
    roles: Sequence[str] = ()  # Sentences on what each column of a table was used for.
    notices: Sequence[str] = ()  # Warnings, which are shown above the groups.
    certainty: str = "Confidence"  # This is what the page calls `confidence`.
    small: bool = False  # The pictures have so few pixels that each is drawn as a square.
    root: str | None = None  # The address of the originals' folder.
    sizes: np.ndarray | None = None  # [N, 3]: each file's width, height and bytes.
    prototypes: Sequence[str] | None = None  # The address of a picture for each cluster.
    groups: Sequence[str] | None = None  # The names that a person gave the clusters.
    scores_by_count: Mapping[int, float] = dataclasses.field(default_factory=dict)
    review: Review | None = None
    unread: Sequence[tuple[str, str]] = ()  # Files that were not read, each with the reason.

    def table(self) -> str:
        """Returns the content of clusters.csv."""
        originals = self.duplicates.duplicate_of
        columns = {
            "source": self.names,
            "cluster": self.clusters.tolist(),
            "confidence": [f"{value:.4f}" for value in self.confidence],
            "outlier_score": [f"{value:.4f}" for value in self.surroundings.outlier_scores],
            "duplicate_of": [self.names[row] if row >= 0 else "" for row in originals],
            "duplicate_kind": self.duplicates.kinds,
        }
        if self.groups:
            columns["group"] = [self.groups[cluster] for cluster in self.clusters]
        rows = zip(*columns.values(), strict=True)
        return spreadsheets.to_csv([dict(zip(columns, row, strict=True)) for row in rows])

    def _for_review(self, review: Review) -> dict[str, Any]:
        content = {
            "fingerprints": review.fingerprints,
            "decided": {int(row): how for row, how in review.decided.items()},
            "kept": sorted(map(int, review.kept)),
        }
        # The browser keeps corrections under this key, so that they never meet another grouping.
        grouping = [self.names, self.groups, self.clusters.tolist(), content]
        grouping.append(self.duplicates.originals.tolist())
        return content | {
            "key": hashlib.sha256(json.dumps(grouping, sort_keys=True).encode()).hexdigest()[:16],
            "galleryId": review.gallery_id,
            "cuts": {count: _packed(cut, "<u2") for count, cut in review.cuts.items()},
        }

    def page(self, **heading: Any) -> str:
        names = [name.encode(errors="backslashreplace").decode() for name in self.names]
        scores, originals = self.surroundings.outlier_scores, self.duplicates.duplicate_of
        low, high, rarest = np.quantile(scores, (0.25, 0.75, 1 - LEAST_ODD))
        data = {
            "names": names,
            "pictures": self.pictures,
            "noun": "row" if self.pictures is None else "picture",
            "clusters": _packed(self.clusters, "<i4"),
            "count": int(self.count),
            "groups": self.groups,
            # Copies would fill a cluster's first row, so they come last.
            "order": _packed(np.lexsort((-self.typicality, originals >= 0)), "<i4"),
            "certainty": self.certainty,
            "confidence": _packed(self.confidence, "<f4"),
            "outlierScores": _packed(scores, "<f4"),
            "oddFrom": float(min(high + FENCE * (high - low), rarest)),
            "originals": _packed(originals, "<i4"),
            "kinds": {row: kind for row, kind in enumerate(self.duplicates.kinds) if kind},
            "sizes": None if self.sizes is None else _packed(self.sizes, "<u4"),
            "nearest": _packed(self.surroundings.nearest, "<i4"),
            "labels": self.labels,
            "root": self.root,
            "prototypes": self.prototypes,
            "scores": {int(count): score for count, score in self.scores_by_count.items()},
            "review": self.review and self._for_review(self.review),
        }
        return pages.render(
            "album.html", **vars(self), data=data, template="gallery.html", **heading
        )

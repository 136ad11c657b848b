"""The gallery of a clustering, which reaches every picture, and the same as a table."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from common.neighbours import Survey
from common.runs import spreadsheets
from common.views import pages


@dataclasses.dataclass(frozen=True)
class Album:
    """Every array and list has an entry for each of N pictures, or rows of a table."""

    names: Sequence[str]
    clusters: np.ndarray
    count: int  # Of clusters, empty ones too.
    confidence: np.ndarray
    typicality: np.ndarray  # The highest of a cluster is shown first.
    survey: Survey
    labels: Sequence[str] | None = None
    pictures: Sequence[str] | None = None  # Their addresses.
    note: str = ""
    certainty: str = "Confidence"  # What the page calls it.
    small: bool = False  # The pictures have so few pixels that each is drawn as a square.
    root: str | None = None  # The address of the originals' folder.
    prototypes: Sequence[str] | None = None  # An address for each cluster.
    counts: Mapping[int, float] = dataclasses.field(default_factory=dict)  # Their silhouettes.
    bad: Sequence[tuple[str, str]] = ()  # Files that were not read, each with the reason.

    def table(self) -> str:
        """As CSV."""
        originals = [self.names[row] if row >= 0 else "" for row in self.survey.originals]
        return spreadsheets.to_csv(
            [
                {
                    "source": name,
                    "cluster": self.clusters[row],
                    "confidence": f"{self.confidence[row]:.4f}",
                    "outlier_score": f"{self.survey.oddness[row]:.4f}",
                    "duplicate_of": originals[row],
                }
                for row, name in enumerate(self.names)
            ]
        )

    def page(self, **heading: Any) -> str:
        data = {
            "names": [name.encode(errors="backslashreplace").decode() for name in self.names],
            "pictures": self.pictures,
            "noun": "row" if self.pictures is None else "picture",
            "clusters": self.clusters.tolist(),
            "count": self.count,
            # Copies would fill a cluster's first row, so they come last.
            "order": np.lexsort((-self.typicality, self.survey.originals >= 0)).tolist(),
            "certainty": self.certainty,
            "confidence": np.float64(self.confidence).round(2).tolist(),
            "oddness": np.float64(self.survey.oddness).round(3).tolist(),
            "originals": self.survey.originals.tolist(),
            "nearest": self.survey.nearest.tolist(),
            "labels": self.labels,
            "root": self.root,
            "prototypes": self.prototypes,
        }
        return pages.render(
            "album.html", **vars(self), data=data, template="gallery.html", **heading
        )

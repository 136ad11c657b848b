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

    def page(
        self,
        pictures: Sequence[str] | None,
        *,
        certainty: str = "Confidence",
        root: str | None = None,
        prototypes: Sequence[str] | None = None,
        counts: Mapping[int, float] | None = None,
        **words: Any,
    ) -> str:
        """`pictures` and `prototypes` are addresses, and `root` that of the originals' folder."""
        data = {
            "names": [name.encode(errors="backslashreplace").decode() for name in self.names],
            "pictures": pictures,
            "noun": "row" if pictures is None else "picture",
            "clusters": self.clusters.tolist(),
            "count": self.count,
            # Copies would fill a cluster's first row, so they come last.
            "order": np.lexsort((-self.typicality, self.survey.originals >= 0)).tolist(),
            "certainty": certainty,
            "confidence": np.float64(self.confidence).round(2).tolist(),
            "oddness": np.float64(self.survey.oddness).round(3).tolist(),
            "originals": self.survey.originals.tolist(),
            "nearest": self.survey.nearest.tolist(),
            "labels": self.labels,
            "root": root,
            "prototypes": prototypes,
        }
        words = {"small": False, "bad": (), "counts_note": ""} | words
        return pages.render("album.html", data=data, counts=counts or {}, taken=self.count, **words)

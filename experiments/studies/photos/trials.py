"""Measures one data set with one seed. Labels only score, except where they play a person."""

import contextlib
import dataclasses
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import cluster, datasets, metrics
from sklearn.neighbors import KNeighborsClassifier

from common.errors import UserError
from common.graph.duplicates import Duplicates
from cvl.evaluation.scores import accuracy
from grouping import stages
from grouping.config import GroupingConfig
from grouping.inputs import sources
from grouping.inputs.sources import Source
from grouping.output import folder
from grouping.pictures import backbone
from grouping.pictures.cache import EmbeddingCache
from grouping.review.corrections import Corrections

HELD_OUT = 0.2
CORRECTED = (0.01, 0.05)  # A person corrects these shares of the pictures.
REVIEWS = 5  # Each share is sampled this many times.


class Data(NamedTuple):
    kind: str  # It is "photographs", "mixtures", "suite" or "table".
    source: Source
    duplicates: Duplicates
    labels: np.ndarray
    config: GroupingConfig


def read(path: Path | None, backbone_name: str, cache_folder: Path) -> Data:
    if path and path.is_dir():
        config = GroupingConfig(backbone=backbone_name)
        with folder.claimed(cache_folder, path), EmbeddingCache.opened(cache_folder) as cache:
            source = sources.of_pictures(path, config, backbone.loaded(backbone_name), cache)
            duplicates = source.duplicates(cache.comparisons)
            cache.forget_others()
        if not source.labels or not all(source.labels):
            raise UserError(f"{path} must have each picture in a folder of its class")
        labels = np.unique(source.labels, return_inverse=True)[1]
        return Data("photographs", source, duplicates, labels, config)
    x, y = (np.load(path)[name] for name in "xy") if path else datasets.load_digits(return_X_y=True)
    source, labels = (
        sources.of_numbers(x, GroupingConfig(), True),
        np.unique(y, return_inverse=True)[1],
    )
    return Data(
        "suite" if path else "table", source, source.duplicates({}), labels, GroupingConfig()
    )


def joined(parts: list[Data]) -> Data:
    """Joins sets of photographs into one library, in which each keeps its own classes."""
    if len(parts) == 1:
        return parts[0]
    labels, originals, kinds, names = list[int](), list[int](), list[str](), list[str]()
    for part in parts:
        originals.extend(part.duplicates.originals + len(labels))
        labels.extend(part.labels + max(labels, default=-1) + 1)
        kinds.extend(part.duplicates.kinds)
        names.extend(part.source.names)
    source = Source(np.concatenate([part.source.vectors for part in parts]), names)
    duplicates = Duplicates(np.array(originals), kinds)
    return Data("mixtures", source, duplicates, np.array(labels), parts[0].config)


def _peers(points: np.ndarray, count: int, seed: int) -> dict[str, np.ndarray]:
    """Clusters with other libraries at their defaults. HDBSCAN finds its own count."""
    peers = {
        "kmeans": cluster.KMeans(count, n_init=10, random_state=seed),
        "ward": cluster.AgglomerativeClustering(count),
        "spectral": cluster.SpectralClustering(
            count, affinity="nearest_neighbors", random_state=seed
        ),
        "hdbscan": cluster.HDBSCAN(copy=True),
    }
    with contextlib.suppress(ImportError):  # It is under the AGPL, and so not a dependency.
        import genieclust

        peers["genie"] = genieclust.Genie(count)
    with warnings.catch_warnings(action="ignore"):
        return {name: peer.fit_predict(points) for name, peer in peers.items()}


def _new_rows(data: Data, config: GroupingConfig, count: int) -> dict[str, float]:
    """Scores held-out rows as the model places them, and as their 5 nearest rows vote."""
    order = np.random.default_rng([config.seed, 3]).permutation(len(data.labels))
    new, old = np.split(order, [round(HELD_OUT * len(order))])
    source = Source(data.source.vectors[old], list(map(str, old)))
    result = stages.group(source, source.duplicates({}), config, count)
    points = result.graph.space(data.source.vectors)
    vote = KNeighborsClassifier(5).fit(points[old], result.clusters)
    return {
        "model": accuracy(data.labels[new], result.model.scores(points[new]).argmax(axis=1)),
        "neighbours": accuracy(data.labels[new], vote.predict(points[new])),
    }


def _after_corrections(data: Data, config: GroupingConfig, share: float) -> float:
    """Returns the accuracy on the other pictures, after a random share gets its true label."""
    accuracies, keys = [], data.source.keys
    for review in range(REVIEWS):
        order = np.random.default_rng([config.seed, 4, review]).permutation(len(keys))
        corrected, rest = np.split(order, [max(1, round(share * len(order)))])
        corrections = Corrections(listed={int(row): str(data.labels[row]) for row in corrected})
        result = stages.group(data.source, data.duplicates, config, None, None, corrections)
        accuracies.append(accuracy(data.labels[rest], result.clusters[rest]))
    return float(np.mean(accuracies))


def measure(data: Data, seed: int) -> dict[str, Any]:
    config, labels = dataclasses.replace(data.config, seed=seed), data.labels
    count = int(labels.max()) + 1
    given, chosen = (stages.group(data.source, data.duplicates, config, n) for n in (count, None))
    # The peers get the columns on the scales that ours chose, so that only the clustering differs.
    scaled = (data.source.vectors - given.graph.space.centre) / given.graph.scales
    results = {"given": given.clusters, "chosen": chosen.clusters, **_peers(scaled, count, seed)}
    results["kmeans_raw"] = cluster.KMeans(count, n_init=10, random_state=seed).fit_predict(
        data.source.vectors
    )
    measured: dict[str, Any] = {
        "size": len(labels),
        "classes": count,
        "duplicates": int((data.duplicates.duplicate_of >= 0).sum()),
        "clear_structure": bool(chosen.cut.is_clear),
        "methods": {
            method: {
                "accuracy": accuracy(labels, clusters),
                "ami": float(metrics.adjusted_mutual_info_score(labels, clusters)),
                "clusters": len(set(clusters) - {-1}),
            }
            for method, clusters in results.items()
        },
        "new_rows": _new_rows(data, config, count),
    }
    if data.kind == "photographs":
        measured["corrected"] = {f"{x:.0%}": _after_corrections(data, config, x) for x in CORRECTED}
    return measured

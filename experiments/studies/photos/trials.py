"""What is measured for one set and one seed. Labels only score."""

import dataclasses
import importlib
import warnings
from collections.abc import Mapping

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn import datasets, metrics
from sklearn.cluster import HDBSCAN, AgglomerativeClustering, KMeans
from sklearn.preprocessing import scale

from common import neighbours
from cvl.estimator import CVLClusterer
from cvl.evaluation.scores import accuracy
from cvl.photos import grouping
from cvl.photos.config import VectorConfig
from cvl.photos.estimator import Points
from cvl.photos.sources import Source
from cvl.photos.space import Space

HELD_OUT = 0.2
INTRUDERS = 0.01


def tables() -> dict[str, Source]:
    """Two public tables that come with scikit-learn."""
    loaded = {"digits": datasets.load_digits(), "wine": datasets.load_wine()}
    return {
        name: Source(
            x.data.astype("f"), list(map(str, range(len(x.data)))), list(map(str, x.target))
        )
        for name, x in loaded.items()
    }


def _group(
    source: Source,
    config: VectorConfig,
    rows: np.ndarray | slice = slice(None),
    find_count: bool = False,
) -> grouping.Grouping:
    palettes = None if source.palettes is None else source.palettes[rows]
    return grouping.group(source.vectors[rows], config, find_count, palettes)


def _umap_hdbscan(vectors: np.ndarray, seed: int) -> np.ndarray:
    """With BERTopic's defaults. What it calls noise counts as one more cluster."""
    with warnings.catch_warnings(action="ignore"):
        umap = importlib.import_module("umap")
        points = umap.UMAP(15, 5, "cosine", min_dist=0.0, random_state=seed).fit_transform(vectors)
        return HDBSCAN(10).fit_predict(points)


def _new_ones(source: Source, config: VectorConfig, labels: np.ndarray) -> dict[str, float]:
    """Each cluster stands for the class that it was matched to on the clustered ones."""
    order = np.random.default_rng([config.seed, 3]).permutation(len(labels))
    new, old = np.split(order, [round(HELD_OUT * len(order))])
    found = _group(source, config, old)
    counts = metrics.confusion_matrix(found.clusters, labels[old], labels=range(labels.max() + 1))
    meanings = linear_sum_assignment(counts, maximize=True)[1]
    points = Space.from_json(found.model.notes["space"])(source.vectors[new])
    clusters = CVLClusterer.from_model(found.model).predict(Points(points[:, None, None], []))
    return {
        "clustered": float(np.mean(meanings[found.clusters] == labels[old])),
        "new": float(np.mean(meanings[clusters] == labels[new])),
    }


def _intruders(source: Source, other: Source, seed: int) -> float:
    """The AUC of the outlier score, for pictures of another set."""
    count, random = len(source.names), np.random.default_rng([seed, 4])
    rows = random.choice(len(other.names), max(1, round(INTRUDERS * count)), replace=False)
    assert source.palettes is not None and other.palettes is not None
    vectors = np.concatenate([source.vectors, other.vectors[rows]])
    palettes = np.concatenate([source.palettes, other.palettes[rows]])
    oddness = neighbours.survey(vectors, grouping.NEAR, palettes).oddness
    return float(metrics.roc_auc_score(np.arange(len(vectors)) >= count, oddness))


def measure(name: str, sources: Mapping[str, Source], config: VectorConfig) -> dict:
    source, seed = sources[name], config.seed
    labels = np.unique(source.labels or [], return_inverse=True)[1]
    count, is_table = int(labels.max()) + 1, source.palettes is None
    config = dataclasses.replace(
        config, num_clusters=count, backbone=None if is_table else config.backbone
    )
    guided = _group(source, config)
    firsts = np.where((first := guided.survey.originals) < 0, np.arange(len(first)), first)
    vectors = scale(source.vectors) if name == "wine" else source.vectors  # Its units differ.
    found = {
        "guided": guided.clusters,
        "graph": np.asarray(guided.cut)[firsts],
        "paper": _group(source, dataclasses.replace(config, method="paper")).clusters,
        "kmeans": KMeans(count, n_init=10, random_state=seed).fit_predict(vectors),
        "ward": AgglomerativeClustering(count).fit_predict(vectors),
        "auto": _group(source, config, find_count=True).clusters,
        "umap_hdbscan": _umap_hdbscan(vectors, seed),
    }
    others = (
        [] if is_table else [x for x in sources if x != name and sources[x].palettes is not None]
    )
    return {
        "size": len(labels),
        "classes": count,
        "methods": {
            method: {
                "accuracy": accuracy(labels, clusters),
                "ami": float(metrics.adjusted_mutual_info_score(labels, clusters)),
                "clusters": len(set(clusters) - {-1}),
            }
            for method, clusters in found.items()
        },
        "held_out": _new_ones(source, config, labels),
        "intruders": {other: _intruders(source, sources[other], seed) for other in others},
    }

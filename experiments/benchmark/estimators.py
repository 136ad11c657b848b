"""Times the calls that a Python user makes, once TensorFlow is imported."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster, datasets

import cvl
import grouping
from experiments.benchmark import timing
from experiments.benchmark.output import Row, faster
from experiments.benchmark.timing import Measure

ROUNDS = 3
MANY = 10_000


def _pair(ours: Callable, theirs: Callable, rounds: int, warm_up: int) -> list[Measure]:
    with warnings.catch_warnings(action="ignore"):
        times = timing.interleaved({"ours": ours, "theirs": theirs}, rounds, warm_up)
    return [Measure.of(each) for each in times.values()]


def _labels(rows: np.ndarray, count: int, peer: Any, warm_up: int) -> Row:
    ours = grouping.GraphClusterer(count)
    times = _pair(partial(ours.fit, rows), partial(peer.fit, rows), ROUNDS, warm_up)
    title = f"{count:,} clusters in {len(rows):,} rows of {rows.shape[1]}"
    return faster(title, times[0], type(peer).__name__, times[1])


def rows(options: Any) -> list[Row]:
    def blobs(size: int, count: int, spread: float) -> np.ndarray:
        return datasets.make_blobs(size, 32, centers=count, cluster_std=spread, random_state=0)[0]

    spectral = cluster.SpectralClustering(10, affinity="nearest_neighbors", random_state=0)
    result = [
        _labels(datasets.load_digits().data, 10, spectral, warm_up=1),
        _labels(blobs(20_000, 10, 4), 10, spectral, warm_up=0),
        _labels(blobs(5000, 1000, 1), 1000, cluster.KMeans(1000, n_init=10, random_state=0), 0),
    ]
    predict, images = cvl.load("mnist").predict, np.random.default_rng(0).random((MANY, 28, 28))
    one, many = _pair(partial(predict, images[:1]), partial(predict, images), options.rounds, 2)
    each = Measure(*(np.array(many[:3]) / MANY).tolist())
    return [*result, Row("CVL's predict on one image", one, f"an image among {MANY:,}", each)]

"""The reference clustering of Section IV-E (Eq. 27 and 28), and what else needs only pixels."""

import itertools
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from common.data.images import Dataset, to_bytes
from common.errors import ConfigError
from common.views import planes
from cvl.config import KMeansConfig
from cvl.evaluation import scores


def most_typical(partitions: list[np.ndarray]) -> int:
    """Reads "the most frequently occurring result" as the highest mean ARI to the other starts."""
    agreement = np.zeros(len(partitions))
    for i, j in itertools.combinations(range(len(partitions)), 2):
        agreement[[i, j]] += adjusted_rand_score(partitions[i], partitions[j])
    return int(agreement.argmax())


def evaluate(config: KMeansConfig, data: Dataset) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Fits on the training set. Returns its rows of Table 1, and the arrays of Figs. 1a and 10c."""
    train, test, labels = data.train.flat(), data.test.flat(), data.test.labels
    count = config.num_clusters
    if count > len(train):
        raise ConfigError("num_clusters", f"must not exceed the {len(train)} training images")
    random = np.random.RandomState(config.seed)
    settings = {"init": "random", "n_init": 1, "max_iter": config.kmeans_iterations, "tol": 0}
    starts = [
        KMeans(count, random_state=random, **settings).fit(train)
        for _ in range(config.kmeans_starts)
    ]

    def score(clusters: np.ndarray) -> dict[str, Any]:
        matched = {} if labels is None else {"accuracy": scores.accuracy(labels, clusters)}
        return matched | scores.table_1(test, labels, clusters, count)

    clusters = starts[most_typical([start.labels_ for start in starts])].predict(test)
    metrics = score(clusters)
    metrics["lowest_inertia"] = score(min(starts, key=lambda start: start.inertia_).predict(test))
    members = (clusters == np.arange(count)[:, None]).astype(np.float32)
    means = members @ test / np.maximum(members.sum(axis=1, keepdims=True), 1)
    arrays = {"prototype_images": to_bytes(means).reshape(1, count, *data.test.shape)}
    if labels is not None:
        metrics["labels"] = scores.structure(test, labels)
        metrics["start_accuracies"] = [scores.accuracy(labels, s.predict(test)) for s in starts]
    if config.tsne_images:
        arrays["tsne"] = planes.tsne(test[: config.tsne_images], config.seed)
    return metrics, arrays

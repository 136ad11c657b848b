"""Finds each point's nearest neighbours, and builds the graph that links it to them."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from common.graph.memory import keys_of

MOST_EXACT = 20_000  # Exact search takes quadratic time, so beyond this an index answers.
MOST_TREE_FEATURES = 6  # In so few dimensions, a tree is exact and quick at any size.
CELL, PROBED = 128, 32  # The index has this many vectors in a cell, and searches this many cells.
SHOWN = 12  # A gallery shows this many neighbours.
OUTLIER_NEIGHBOURS = 10  # The mean distance to this many neighbours is the outlier score.


def _approximate(
    points: np.ndarray, queries: np.ndarray, count: int, probed: int
) -> tuple[np.ndarray, ...]:
    import faiss

    if sys.platform == "darwin":  # Its OpenMP runtime and scikit-learn's crash each other there.
        faiss.omp_set_num_threads(1)
    points, queries, size = points.astype("f"), queries.astype("f"), points.shape[1]
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(size), size, len(points) // CELL)
    index.cp.niter, index.cp.max_points_per_centroid, index.nprobe = 6, 40, probed
    index.train(points)
    index.add(points)
    squares, rows = index.search(queries, count)
    if (short := (rows < 0).any(axis=1)).any():  # Their cells held too few.
        squares[short], rows[short] = faiss.knn(queries[short], points, count)
    return np.sqrt(squares.clip(0)), rows


def nearest(
    points: np.ndarray, count: int, of: np.ndarray | None = None, probed: int = PROBED
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distances and rows [N, count] of each point's neighbours, nearest first.

    `of` names the rows to answer for, if not all. Among many points, `probed` cells are searched.
    """
    count, own = min(count, len(points) - 1), np.arange(len(points)) if of is None else of
    queries = points if of is None else points[of]
    uses_tree = points.shape[1] <= MOST_TREE_FEATURES
    if len(points) > MOST_EXACT and not uses_tree:
        distances, rows = _approximate(points, queries, count + 1, probed)
    else:
        search = NearestNeighbors(
            n_neighbors=count + 1, algorithm="kd_tree" if uses_tree else "brute"
        )
        distances, rows = search.fit(points).kneighbors(queries)
    others = np.argsort(rows == own[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(distances, others, 1), np.take_along_axis(rows, others, 1)


def among(kept: np.ndarray, points: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Returns the neighbours of the `kept` rows among themselves, given those among all rows."""
    places = np.full(len(points), -1)
    places[kept] = np.arange(len(kept))
    lists = places[neighbours[kept, : len(kept) - 1]]
    if len(incomplete := np.flatnonzero((lists < 0).any(axis=1))):
        lists[incomplete] = nearest(points[kept], lists.shape[1], incomplete)[1]
    return lists


def graph_of(neighbours: np.ndarray, factors: np.ndarray | None = None) -> sparse.csr_array:
    """Returns symmetric weights [N, N]. A point gives its r-th nearest neighbour the weight 1/r.

    `factors` [N, K] multiply those weights, and a factor of 0 leaves no edge.
    """
    size, count = neighbours.shape
    weights = np.tile(1 / np.arange(1, count + 1, dtype=np.float32), size)
    if factors is not None:
        weights = weights * factors.ravel()
    edges = sparse.csr_array(
        (weights, neighbours.ravel(), np.arange(size + 1) * count), (size, size)
    )
    return edges + edges.T


def first_equal_rows(rows: Iterable[np.ndarray]) -> np.ndarray:
    """Returns the index [N] of the first row that equals each row."""
    keys = keys_of(row + 0 for row in rows)  # Adding 0 makes −0 positive.
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[places]


def chance_of_a_tie(column: np.ndarray) -> float:
    """Returns the chance that two values drawn from a column [N] are equal."""
    return float(np.sum((np.unique(column, return_counts=True)[1] / len(column)) ** 2))


def may_be_equal_by_chance(rows: np.ndarray) -> bool:
    """Tells whether the columns are so coarse that some rows would be equal without being copies.

    That is so in a survey. It holds if independent columns would give at least one equal pair.
    """
    pairs = len(rows) * (len(rows) - 1) / 2
    for column in rows.T:
        pairs *= chance_of_a_tie(column)
        if pairs < 1:
            return False
    return True


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first of each set of equal rows, and each row's place [N] among those."""
    kept, places = np.unique(first_equal_rows(rows), return_inverse=True)
    return kept, places


class Surroundings(NamedTuple):
    nearest: np.ndarray  # [N, up to SHOWN]. Of a set of duplicates, only the original is listed.
    outlier_scores: np.ndarray  # [N]: the mean distance to the nearest, over the median of that.


def surroundings(points: np.ndarray, originals: np.ndarray) -> Surroundings:
    """Describes the neighbourhood of each of the points [N, F].

    `originals` [N] names the row that stands for each. Duplicates and equal points count once, or
    else ten copies of an outlier would vouch for each other.
    """
    originals = originals[first_equal_rows(points)[originals]]
    kept, places = np.unique(originals, return_inverse=True)
    if len(kept) < 2:
        return Surroundings(np.empty((len(points), 0), int), np.ones(len(points)))
    distances, rows = nearest(points if len(kept) == len(points) else points[kept], SHOWN)
    sums = distances[:, :OUTLIER_NEIGHBOURS].sum(axis=1)
    return Surroundings(kept[rows][places], sums[places] / (np.median(sums) or 1))

"""Each vector's nearest others, and what they tell: which stand apart, and which are duplicates."""

import hashlib
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.neighbors import NearestNeighbors

MOST_EXACT = 20_000  # Exact search takes quadratic time, so beyond this an index answers.
CELL, PROBED = 128, 32  # The index's vectors in a cell, and the cells that it searches.
SHOWN = 12
ODD_AMONG = 10  # The neighbours whose mean distance is the outlier score.
NEAR_SHARE = 0.25  # No duplicate is farther than this share of the usual distance.


def _approximate(points: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    import faiss

    size = points.shape[1]
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(size), size, len(points) // CELL)
    index.cp.niter, index.cp.max_points_per_centroid, index.nprobe = 6, 40, PROBED
    index.train(points)
    index.add(points)
    squares, rows = index.search(queries, count)
    if (short := (rows < 0).any(axis=1)).any():  # Their cells held too few.
        squares[short], rows[short] = faiss.knn(queries[short], points, count)
    return np.sqrt(squares.clip(0)), rows


def nearest(
    points: np.ndarray, count: int, of: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and the rows [N, count] of each point's nearest others, nearest first.

    `of` names the rows to answer for, if not all.
    """
    count, own = min(count, len(points) - 1), np.arange(len(points)) if of is None else of
    queries = points if of is None else points[of]
    if len(points) > MOST_EXACT:
        distances, rows = _approximate(points, queries, count + 1)
    else:
        search = NearestNeighbors(n_neighbors=count + 1, algorithm="brute")
        distances, rows = search.fit(points).kneighbors(queries)
    others = np.argsort(rows == own[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(distances, others, 1), np.take_along_axis(rows, others, 1)


def equal_rows(rows: np.ndarray) -> np.ndarray:
    """The first row [N] that equals each."""
    first: dict[bytes, int] = {}
    keys = (hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in rows)
    return np.array([first.setdefault(key, index) for index, key in enumerate(keys)])


class Survey(NamedTuple):
    nearest: np.ndarray  # [N, up to SHOWN]: of duplicates, only the first is listed.
    oddness: np.ndarray  # [N]: the mean distance to the nearest, over the median of that.
    originals: np.ndarray  # [N]: the first row that each duplicates, or −1.


def _joined(
    points: np.ndarray, distances: np.ndarray, rows: np.ndarray, near: float, marks: np.ndarray
) -> np.ndarray:
    """The first point [N] of those that a chain of near-duplicates joins each to."""
    usual = np.sqrt(2 * points.var(axis=0).sum())
    starts, ranks = np.nonzero(distances <= min(near, NEAR_SHARE * usual))
    alike = np.abs(marks[starts] - marks[rows[starts, ranks]]).max(axis=1) <= 1
    starts, ranks = starts[alike], ranks[alike]
    links = sparse.coo_array((starts + 1, (starts, rows[starts, ranks])), (len(points),) * 2)
    sets = csgraph.connected_components(links, directed=False)[1]
    return np.unique(sets, return_index=True)[1][sets]


def survey(
    points: np.ndarray,
    near: float = 0.0,
    marks: np.ndarray | None = None,
    rows: np.ndarray | None = None,
) -> Survey:
    """Of points [N, F]. Equal ones are duplicates, or those whose `rows` are, if given.

    With `marks` [N, any], so are those within `near` whose marks all differ by 1 or less.
    Duplicates count once, or else ten copies of an odd one would vouch for each other.
    """
    firsts = equal_rows(points if rows is None else rows)
    while True:
        kept, places = np.unique(firsts, return_inverse=True)
        if len(kept) < 2:
            return Survey(
                np.empty((len(points), 0), int),
                np.ones(len(points)),
                np.minimum(np.arange(len(points)) - 1, 0),
            )
        distinct = points[kept] - points.mean(axis=0)
        distances, found = nearest(distinct, SHOWN)
        joined = (
            kept if marks is None else kept[_joined(distinct, distances, found, near, marks[kept])]
        )
        if (joined == kept).all():
            break
        firsts = joined[places]
    means = distances[:, :ODD_AMONG].sum(axis=1)
    originals = np.where(firsts == np.arange(len(firsts)), -1, firsts)
    return Survey(kept[found][places], means[places] / (np.median(means) or 1), originals)

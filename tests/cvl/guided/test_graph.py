"""From images to a partition, against plain loops."""

import functools
import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import ndimage, sparse
from sklearn.datasets import load_digits, make_blobs

from common.graph import spectral
from common.graph.neighbours import among, graph_of, nearest
from cvl import CVLConfig
from cvl.evaluation.scores import accuracy
from cvl.guided import partition
from cvl.guided.partition import colours, cut, embed
from tests.helpers import close, pictures


def edges_of(vectors, count):
    return graph_of(nearest(vectors, count)[1])


def of_images(pixels, count=10):
    config = CVLConfig(preset="guided", num_clusters=count).resolved()
    return partition.of_images(pixels, config, np.random.default_rng(0))


def clusters_of(vectors, count, seed=0, **settings):
    config = CVLConfig(preset="guided", num_clusters=count, **settings)
    vectors = np.asarray(vectors, np.float32)
    return partition.of_vectors(vectors, config.resolved(), np.random.default_rng(seed))


@pytest.mark.parametrize("channels", [1, 3])
def test_two_adjacent_directions_add_up_to_the_steepest_channels_gradient(random, channels):
    images = random.random((2, 5, 7, channels), np.float32)
    found = embed.directions(images)
    units = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)], float)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    assert found.min() == 0
    for n, row, column in np.ndindex(2, 5, 7):
        gradients = [
            [ndimage.sobel(images[n, ..., c], axis, mode="nearest")[row, column] for axis in (1, 0)]
            for c in range(channels)
        ]
        shares = found[n, :, row, column]
        close(shares @ units, max(gradients, key=np.linalg.norm))
        first, second = units[shares > 0]
        assert first @ second == pytest.approx(np.sqrt(0.5))


def test_gradients_ignore_contrast_and_brightness():
    images = pictures(30, (9, 12, 1)) // 4
    altered = images * np.arange(30, dtype=np.uint8).reshape(-1, 1, 1, 1).clip(1, 3) + 20
    a, b = (embed.of_images(x, "gradients", np.random.default_rng(0)) for x in (images, altered))
    close(np.linalg.norm(a, axis=1), np.ones(30))
    close(a @ a.T, b @ b.T, 1e-3)


def test_images_outside_the_fitted_sample_are_projected_alike(monkeypatch, random):
    monkeypatch.setattr(embed, "FITTED_VALUES", 1)
    vectors = embed.of_images(np.tile(pictures(5), (70, 1, 1, 1)), "pixels", random)
    close(vectors, np.tile(vectors[:5], (70, 1)), 1e-3)


@pytest.mark.parametrize(("size", "count"), [(2, 1), (9, 8), (129, 3), (700, 20)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e30, 0), (1, 300)])
def test_the_neighbours_are_the_nearest(random, size, count, scale, offset):
    vectors = (random.standard_normal((size, 4)) * scale + offset).astype(np.float32)
    for row, found in enumerate(nearest(partition.centred(vectors), count)[1]):
        distances = np.linalg.norm(vectors.astype(float) - vectors[row], axis=1)
        assert row not in found
        close(distances[found], np.sort(distances)[1 : count + 1], 1e-3)


@pytest.mark.parametrize("left", [3, 70])
def test_dropping_points_gives_the_neighbours_of_a_fresh_search(random, left):
    points, kept = random.standard_normal((80, 4)), np.sort(random.permutation(80)[:left])
    found = among(kept, points, nearest(points, 5)[1])
    np.testing.assert_array_equal(found, nearest(points[kept], 5)[1])


def test_an_edge_weighs_the_inverse_of_its_ranks():
    edges = edges_of(np.array([[0], [1], [3]], np.float32), 20).toarray()
    close(edges, [[0, 1 + 1, 0.5 + 0.5], [1 + 1, 0, 0.5 + 1], [0.5 + 0.5, 1 + 0.5, 0]])


@pytest.mark.parametrize("is_thin", [False, True])
@pytest.mark.parametrize(("size", "islands"), [(40, 1), (400, 1), (400, 5), (400, 12)])
def test_the_spectrum_has_the_leading_eigenvectors(random, size, islands, is_thin):
    points = random.standard_normal((size, 3)) + 50 * (np.arange(size) % islands)[:, None]
    edges = edges_of(points.astype(np.float32), 6)
    degrees = edges.toarray().sum(axis=1)
    matrix = edges.toarray() / np.sqrt(np.outer(degrees, degrees))
    values, vectors = spectral.spectrum(edges.astype(float), 8, random, is_thin)
    np.testing.assert_allclose(values, 1 - np.linalg.eigvalsh(matrix)[::-1][:8], atol=1e-4)
    close(vectors.T @ vectors, np.eye(8), 1e-3)
    close(matrix @ vectors, vectors * np.linalg.eigvalsh(matrix)[::-1][:8], 1e-2)


@pytest.mark.parametrize("balance", [0, 1, 1.5])
def test_merging_matches_a_loop(random, balance):
    weights = random.random((30, 30)) ** 8
    weights += weights.T
    parts = random.integers(0, 9, 30) * 2
    groups = [list(np.flatnonzero(parts == part)) for part in np.unique(parts)]

    def score(pair):
        a, b = pair
        return weights[np.ix_(a, b)].sum() / (weights[a].sum() * weights[b].sum()) ** balance

    while len(groups) > 3:
        a, b = max(itertools.combinations(groups, 2), key=score)
        groups = [group for group in groups if group not in (a, b)] + [a + b]
    affinity = functools.partial(cut.balanced_affinity, balance=balance)
    found = spectral.merged(sparse.csr_array(weights), parts, 3, affinity)
    assert {frozenset(np.flatnonzero(found == c)) for c in range(3)} == set(map(frozenset, groups))


def test_the_vote_corrects_each_partition_whatever_its_numbering(random):
    truth, partitions = np.arange(60) % 4, []
    for wrong in np.arange(25).reshape(5, 5):
        clusters = truth.copy()
        clusters[wrong] = (clusters[wrong] + 1) % 4
        partitions.append(random.permutation(4)[clusters])
    assert accuracy(truth, cut.vote(partitions, 4)) == 1


@pytest.mark.parametrize("seed", range(3))
def test_separate_groups_of_unequal_size_are_found_exactly(seed):
    points, labels = make_blobs([200, 120, 60, 60, 40], 16, random_state=seed)
    assert accuracy(labels, clusters_of(points, 5, seed)) == 1


@pytest.mark.parametrize("kind", ["gradients", "pixels"])
@pytest.mark.parametrize(
    "images",
    [pictures(3), np.zeros((150, 4, 4, 3), np.uint8), pictures(40)[:, :1, 2:3]],
    ids=["one a cluster", "blank", "one pixel"],
)
def test_poor_images_still_get_clusters(random, images, kind):
    vectors = embed.of_images(images, kind, random)
    assert np.isfinite(vectors).all()
    assert len(set(of_images(images, 3))) == min(3, len(np.unique(images, axis=0)))


def test_memory_grows_linearly_with_the_images(random):
    def peak(size):
        vectors = random.standard_normal((size, 4))
        tracemalloc.start()
        clusters_of(vectors, 2, partitions=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(8000) < 4.5 * peak(2000)


def test_the_partition_of_small_digits_is_far_above_k_means(random):
    digits = load_digits()  # k-means on their pixels reaches about 0.79.
    pixels = (digits.images[..., None] * 15).astype(np.uint8)
    vectors = embed.of_images(pixels, "gradients", random)
    assert accuracy(digits.target, clusters_of(vectors, 10)) > 0.88


def test_the_vote_leaves_no_cluster_empty(random):
    partitions = [np.r_[np.arange(40) // 20] for _ in range(5)]
    for index, clusters in enumerate(partitions):
        clusters[index] = 2  # Each has a third cluster, and no two agree on it.
    assert set(cut.vote(partitions, 3)) == {0, 1, 2}


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize(("count", "copied"), [(300, 300), (1000, 30)])
def test_copies_and_near_copies_hardly_move_the_clusters(random, count, copied, noise):
    digits = load_digits()
    pixels, labels = np.uint8(digits.images[:count, ..., None] * 15), digits.target[:count]
    more = pixels[:copied].repeat(24, axis=0)
    more = np.uint8(np.clip(more + random.normal(0, noise, more.shape), 0, 255))
    found = of_images(np.concatenate([pixels, more]))
    assert accuracy(labels, found[:count]) > accuracy(labels, of_images(pixels)) - 0.02
    assert np.mean(found[count:] == found[:copied].repeat(24)) > 0.99


@pytest.mark.parametrize("form", ["plain", "squares", "greys"])
def test_images_that_differ_in_colour_alone_are_parted_by_it(random, form):
    palette = np.array([(220, 30, 30), (30, 180, 60), (40, 60, 220), (240, 220, 40), (9, 200, 200)])
    palette = np.arange(30, 250, 45)[:, None] if form == "greys" else palette
    labels = np.arange(150) % 5
    images = palette[labels][:, None, None] + random.normal(0, 8, (150, 12, 12, palette.shape[1]))
    for image in images if form == "squares" else ():
        (y, x), side = random.integers(0, 5, 2), random.integers(3, 8)
        image *= np.pad(np.ones((side, side, 1)), ((y, 12 - y - side), (x, 12 - x - side), (0, 0)))
    assert accuracy(labels, of_images(np.uint8(images.clip(0, 255)), 5)) == 1


def test_colours_that_vary_smoothly_or_would_split_every_cluster_are_ignored(random):
    digits = load_digits().images[:600, ..., None] / 16
    inks, two = random.uniform(100, 255, (600, 1, 1, 3)), np.eye(3)[np.arange(600) % 2] * 255
    for tint in (255, inks, two[:, None, None]):
        assert colours.groups(np.uint8(digits * tint), 10) is None

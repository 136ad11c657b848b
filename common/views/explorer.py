"""explorer.html: a run's latent map, with its decoder running in the browser."""

import base64
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_hex
from scipy.special import expit

from common.data.images import Dataset, to_bytes, to_unit
from common.data.pixels import sheets
from common.runs.record import Record
from common.views import pages, plots

POINTS = 2000
SIDE = 48  # Larger images show every nth pixel, which keeps the decoder small.


class Poses(NamedTuple):
    """Templates, and the poses that warp them. A pose holds the weights of the `basis` for the rows
    and for the columns, and then a gain and an offset of the logits.
    """

    logits: np.ndarray  # [m, H, W, C]: the templates before their sigmoid.
    basis: np.ndarray  # [terms, H·W]: how far each weight moves each pixel.
    of_images: np.ndarray  # [N, size]: the pose of each image on the map.
    means: np.ndarray  # [m, size]: each template's mean pose.
    axes: np.ndarray  # [m, count, size]: its poses' principal axes, one standard deviation long.


class Space(NamedTuple):
    """A model's latent space, on the first POINTS scored images."""

    about: str  # What the map shows.
    vectors: np.ndarray  # [N, size]: what the decoder takes.
    points: np.ndarray  # [N, 2]: where they lie on the map.
    # The kernels and biases of a ReLU layer and a sigmoid layer, which the page can run. Of any
    # other decoder, given as a function, it shows only the reconstructions.
    decoder: Sequence | Callable
    clusters: np.ndarray | None = None
    prototypes: np.ndarray | None = None  # [m, size]. With them, the page moves between two.
    plane: tuple[np.ndarray, np.ndarray] | None = None  # A linear map's origin and axes [2, size].
    samples: tuple[np.ndarray, np.ndarray] | None = None  # Sampled vectors, and their images.
    density: dict[str, list] | None = None  # A Gaussian mixture, from which the page samples more.
    poses: Poses | None = None  # With them, the page moves a template through its poses.


def runnable(layers: Sequence, decode: Callable, vectors: np.ndarray) -> Sequence | None:
    """Returns the layers' weights, if the page would draw from them what `decode` draws.

    The page knows only a ReLU layer and then a sigmoid layer, and a decoder may have been edited.
    """
    if [[weight.ndim for weight in layer] for layer in layers] != [[2, 1], [2, 1]]:
        return None
    (first, first_bias), (second, second_bias) = layers
    some = vectors[:: math.ceil(len(vectors) / 16)]
    expected = np.reshape(decode(some), (len(some), -1))
    if first.shape + second.shape != (some.shape[1], len(second), len(second), expected.shape[1]):
        return None
    drawn = expit(np.maximum(some @ first + first_bias, 0) @ second + second_bias)
    return layers if np.allclose(drawn, expected, atol=0.01) else None


def _packed(kernel: np.ndarray, bias: np.ndarray) -> dict[str, Any]:
    """Encodes the kernel as 16-bit integers with a scale for each input."""
    scales = np.maximum(np.abs(kernel).max(axis=1), 1e-30) / 32767
    integers = np.rint(kernel / scales[:, None]).astype("<i2")
    return {
        "kernel": base64.b64encode(integers.tobytes()).decode(),
        "scales": scales.tolist(),
        "bias": bias.tolist(),
    }


def _grouping(title: str, codes: np.ndarray, names: list[str]) -> dict[str, Any]:
    colours = [to_hex(plots.colour(index, len(names))) for index in range(len(names))]
    return {"title": title, "codes": codes.tolist(), "names": names, "colours": colours}


def _listed(array: np.ndarray) -> list:
    return np.round(array.astype(float), 5).tolist()


def _poses(poses: Poses) -> dict[str, Any]:
    rows = {"logits": poses.logits.reshape(len(poses.logits), -1), "basis": poses.basis}
    return {
        "shape": poses.logits.shape[1:],
        **{name: _packed(values, np.empty(0)) for name, values in rows.items()},
        **{name: _listed(getattr(poses, name)) for name in ("of_images", "means", "axes")},
    }


def page(run: Record, data: Dataset, space: Space) -> str:
    images = data.test.take(slice(len(space.vectors)))
    stride = math.ceil(max(images.shape[:2]) / SIDE)
    kept = np.arange(math.prod(images.shape)).reshape(images.shape)[::stride, ::stride]

    def sprite(pictures: np.ndarray) -> str:
        return pages.picture_uri(sheets.sprite(to_bytes(pictures[:, ::stride, ::stride])))

    layers, decoded = [], None
    if callable(space.decoder):
        decoded = sprite(space.decoder(space.vectors))
    else:
        hidden, (kernel, bias) = space.decoder
        layers = [_packed(*hidden), _packed(kernel[:, kept.ravel()], bias[kept.ravel()])]
    groupings = []
    if space.clusters is not None:
        names = list(map(str, range(run.config["num_clusters"])))
        groupings.append(_grouping("cluster", space.clusters, names))
    if images.labels is not None:
        groupings.append(_grouping("label", images.labels, list(data.class_names)))
    sampled, pictures = space.samples or (np.empty(0), np.empty((0, *images.shape)))
    samples = [pages.picture_uri(each) for each in to_bytes(pictures[:, ::stride, ::stride])]
    content = {
        "shape": kept.shape,
        "sprite": sprite(to_unit(images.pixels)),
        "decoded": decoded,
        "sources": images.names().tolist(),
        "vectors": _listed(space.vectors),
        "points": _listed(space.points),
        "groupings": groupings,
        "layers": layers,
        "prototypes": None if space.prototypes is None else _listed(space.prototypes),
        "plane": space.plane and [_listed(part) for part in space.plane],
        "samples": _listed(sampled),
        "density": space.density,
        "poses": space.poses and _poses(space.poses),
    }
    values = {"space": space, "content": content, "samples": samples}
    return pages.render("explorer.html", **pages.heading(run, data), **values)

"""What a B-Caps run shows in its gallery and its explorer."""

import numpy as np

from bcaps import scores
from bcaps.evaluate import Reconstructed
from bcaps.model import BCaps
from common import planes
from common.data.images import Dataset, to_bytes, to_unit
from common.pages import explorer, gallery


def sections(data: Dataset, expected: Reconstructed) -> list[gallery.Section]:
    errors = scores.mse(to_unit(data.test.pixels), expected.images)
    best, worst = (
        [gallery.card(data, i, f"MSE {errors[i]:.4f}", to_bytes(expected.images[i])) for i in rows]
        for rows in gallery.ends(np.argsort(errors, kind="stable"))
    )
    note = "Each image stands over its reconstruction from the expected z."
    return [gallery.Section("Reconstructions", note, {"Best": best, "Worst": worst})]


def space(model: BCaps, z: np.ndarray) -> explorer.Space:
    hidden, norm, pixels = model.decoder.layers
    # Outside training, batch norm is x·factor + shift, which folds into the last layer.
    shift, one = (np.array(norm(np.full((1, hidden.units), x, np.float32)))[0] for x in (0, 1))
    kernel, bias = pixels.get_weights()
    decoder = tuple(hidden.get_weights()), ((one - shift)[:, None] * kernel, shift @ kernel + bias)
    how = ", by its first two principal components" if z.shape[1] > 2 else ""
    about = f"The map shows each image's expected z{how}."
    return explorer.Space(about, z, planes.project(z), decoder, plane=planes.plane(z))

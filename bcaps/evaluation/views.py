"""What a B-Caps run shows in its figures, its gallery and its explorer."""

import numpy as np
from keras.layers import Dense

from bcaps.evaluation import figures, scores
from bcaps.model import BCaps
from bcaps.statistics import BatchNorm
from common.data.images import Dataset, to_bytes, to_unit
from common.runs.record import Record
from common.training.steps import Batched
from common.views import explorer, gallery, planes
from common.views.run import Views


def _section(data: Dataset, decoded: np.ndarray) -> gallery.Section:
    errors = scores.mse(to_unit(data.test.pixels), decoded)
    best, worst = (
        [gallery.card(data, i, f"MSE {errors[i]:.4f}", to_bytes(decoded[i])) for i in rows]
        for rows in gallery.ends(np.argsort(errors, kind="stable"))
    )
    note = "Each image stands over its reconstruction from the expected z."
    return gallery.Section("Reconstructions", note, {"Best": best, "Worst": worst})


def _two_layers(model: BCaps) -> list:
    """Returns the decoder as two dense layers. Batch norm folds into the second.

    A decoder of other layers gives none.
    """
    if list(map(type, model.decoder.layers)) != [Dense, BatchNorm, Dense]:
        return []
    hidden, norm, pixels = model.decoder.layers
    shift, one = (np.array(norm(np.full((1, hidden.units), x, np.float32)))[0] for x in (0, 1))
    kernel, bias = pixels.kernel.numpy(), pixels.bias.numpy() if pixels.use_bias else 0
    return [hidden.get_weights(), ((one - shift)[:, None] * kernel, shift @ kernel + bias)]


def of_run(run: Record, model: BCaps, data: Dataset) -> Views:
    encode, decode = (Batched(f, model.config.batch_size) for f in (model.encode, model.decode))
    section, z = _section(data, decode(z := encode(data.test.pixels))), z[: explorer.POINTS]
    how = ", by its first two principal components" if z.shape[1] > 2 else ""
    decoder = explorer.runnable(_two_layers(model), model.decode, z) or decode
    about = f"The map shows each image's expected z{how}."
    space = explorer.Space(about, z, planes.project(z), decoder, plane=planes.plane(z))
    return Views(figures.of_run(run), lambda: gallery.page(run, data, [section]), space)

"""What Keras masks as padding has no part in any result, and saved layers keep their results."""

import json
import zipfile

import h5py
import keras
import numpy as np
import pytest

from common.config import ROUTINGS
from common.layers import (
    CapsuleLengths,
    ConvCaps,
    DigitCaps,
    EMRouting,
    Length,
    PrimaryCaps,
    dynamic_routing,
    margin_loss,
)
from tests.gradients import normal
from tests.helpers import close, in_mode

TEXTS = np.array([[3, 4, 5, 0, 0, 0, 0, 0], [1, 2, 3, 4, 5, 6, 0, 0], [0] * 8])


@pytest.mark.parametrize("use_bias", [False, True])
@pytest.mark.parametrize("routing", [*ROUTINGS, dynamic_routing])
def test_masked_children_are_as_good_as_absent(random, routing, use_bias):
    children, mask = 0.4 * normal(random, 2, 7, 3), np.arange(7) < np.array([[4], [0]])
    children[~mask] = np.nan
    padded, short = (DigitCaps(2, 5, use_bias=use_bias, routing=routing) for _ in range(2))
    padded.build((None, 7, 3)), short.build((None, 4, 3))
    weights = [0.4 * normal(random, *weight.shape) for weight in padded.weights]
    padded.set_weights(weights), short.set_weights([weight[:4] for weight in weights])

    expected, shares = short(children[:1, :4], return_couplings=True)
    capsules, couplings = padded(children, mask=mask, return_couplings=True)
    for found in (capsules, padded(children, mask=mask)):  # The equation, and its tuned form.
        close(found, np.concatenate([expected, 0 * expected]), 1e-4)
    close(couplings[:1], np.pad(shares, [(0, 0), (0, 0), (0, 3)]), 1e-4)


def text_network(*layers):
    keras.utils.set_random_seed(0)
    embedding = keras.layers.Embedding(9, 4, "he_normal", mask_zero=True)
    return keras.Sequential([keras.Input((8,), dtype="int32"), embedding, *layers])


@pytest.mark.filterwarnings("error:.*mask")
@pytest.mark.parametrize(
    ("mode", "layers"),
    [
        ("xla", lambda: [CapsuleLengths(3, 4, use_bias=True)]),
        ("eager", lambda: [PrimaryCaps(2, 4), DigitCaps(3, 4, routing="em"), Length()]),
        ("graph", lambda: [PrimaryCaps(2, 4, 2, 1, "causal", flatten=False), CapsuleLengths(3, 4)]),
    ],
)
def test_the_padding_token_changes_no_result(mode, layers):
    model = text_network(*layers())
    lengths = in_mode(mode, model)
    before = lengths(TEXTS)
    model.layers[0].embeddings.assign(
        model.layers[0].embeddings + 5.0 * (np.arange(9) == 0)[:, None]
    )
    close(lengths(TEXTS), before)
    assert np.min(before[:2]) > 1e-4 and np.max(before[2]) < 1e-6


def test_a_mask_passes_through_grids_to_the_loss(random):
    images, labels = normal(random, 1, 2, 12, 3), random.integers(0, 3, (1, 2, 12))
    images[:, :, 4:] = 9
    layers = [PrimaryCaps(2, 4, strides=1, flatten=False), ConvCaps(3, 4, use_bias=True), Length()]
    model = keras.Sequential([keras.Input((2, 12, 3)), keras.layers.Masking(9), *layers])
    model.compile("sgd", margin_loss, run_eagerly=True)
    losses = np.array(margin_loss(labels, model(images)))
    # Each of the two layers has windows that reach one column further.
    assert model.evaluate(images, labels, verbose=0) == pytest.approx(losses[..., :6].mean(), 1e-4)
    assert np.max(model(images)[:, :, 6:]) < 1e-6


def test_a_mask_that_hides_nothing_changes_nothing(random):
    grid, layer = normal(random, 2, 3, 3, 2, 4), ConvCaps(2, 4, use_bias=True)
    layer(grid)
    layer.bias.assign(normal(random, *layer.bias.shape))
    close(layer(grid, mask=np.ones((2, 3, 3), bool)), layer(grid))


def test_files_without_the_switches_give_what_they_gave(tmp_path):
    """Up to format 3 the padding voted, and activations were absolute."""

    def network(on):
        routing = EMRouting(relative_activations=on)
        return text_network(
            PrimaryCaps(2, 4, use_mask=on), DigitCaps(3, 4, routing=routing, use_mask=on)
        )

    old, weights = network(False), tmp_path / "model.weights.h5"
    old.save_weights(weights)
    with h5py.File(weights, "r+") as stored:
        names = []
        stored.visit(names.append)
        for name in (x for x in names if x.endswith(("use_mask", "relative_activations"))):
            del stored[name]
    config = old.to_json()
    for name in ("use_mask", "relative_activations"):
        config = config.replace(f'"{name}": false, ', "")
        assert name not in config
    with zipfile.ZipFile(tmp_path / "old.keras", "w") as archive:
        archive.writestr("config.json", config)
        archive.writestr("metadata.json", json.dumps({"keras_version": keras.__version__}))
        archive.write(weights, "model.weights.h5")

    rebuilt = network(True)
    rebuilt.set_weights(old.get_weights())
    assert not np.allclose(rebuilt(TEXTS), old(TEXTS), atol=1e-2)
    rebuilt.load_weights(weights)
    rebuilt.save(tmp_path / "again.keras")
    loaded = (keras.models.load_model(tmp_path / f"{name}.keras") for name in ("old", "again"))
    for model in (rebuilt, *loaded):
        close(model(TEXTS), old(TEXTS))

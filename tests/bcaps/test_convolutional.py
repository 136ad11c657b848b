"""Our convolutional encoder and decoder."""

import keras
import numpy as np
import pytest
from sklearn.datasets import load_digits

from bcaps import BCaps, BCapsAutoencoder, BCapsConfig
from common.data import limits
from common.layers.stacks import Grids
from common.training import footprint
from experiments.run import method_of
from tests.helpers import close


@pytest.mark.parametrize(
    ("shape", "size", "last_grid", "at_each_position"),
    [
        ((64, 64, 3), 256, (8, 8), 4),
        ((64, 64, 3), 128, (4, 4), 8),
        ((64, 64, 3), 48, (4, 4), 0),
        ((28, 28, 1), 10, (4, 4), 0),
        ((21, 37, 3), 60, (3, 5), 4),
        ((1, 2, 1), 2, (1, 1), 0),
    ],
)
def test_latents_lie_on_the_first_grid_that_they_fit(shape, size, last_grid, at_each_position):
    grids = Grids.of(shape, size)
    assert (grids.sizes[-1], grids.latents) == (last_grid, at_each_position)


@pytest.mark.parametrize(("shape", "size"), [((21, 37, 3), 60), ((9, 7, 1), 3)])
def test_both_models_take_odd_sizes_are_alike_in_size_and_are_saved(random, tmp_path, shape, size):
    images, counts = random.random((2, *shape), np.float32), []
    for encoder in ("convolutional_vae", "convolutional"):
        model = BCaps(BCapsConfig(encoder=encoder, latent_dim=size), shape)
        assert model(images).shape == images.shape
        counts.append(model.count_params())
    assert counts[0] == pytest.approx(counts[1], rel=0.02)
    assert all(x.numpy().min() > 0.01 and x.numpy().max() < 0.99 for x in model.moments(images))
    model.save(tmp_path / "model.keras")
    close(keras.models.load_model(tmp_path / "model.keras")(images), model(images))


def test_colour_pictures_of_128_pixels_are_within_the_limits():
    config = BCapsConfig(encoder="convolutional", latent_dim=1024).resolved()
    parameters, values = footprint.of(method_of(config), config, (128, 128, 3))
    assert parameters < limits.MOST_PARAMETERS and values < limits.MOST_BATCH_VALUES


@pytest.mark.parametrize("encoder", ["capsule", "dense", "convolutional"])
def test_batch_norm_can_be_left_out_of_the_encoder(encoder):
    for batch_norm in ("description", "none"):
        model = BCaps(BCapsConfig(encoder=encoder, batch_norm=batch_norm), (8, 8, 1))
        names = [layer.name for layer in model.encoder.layers]
        assert ("batch_norm" in names) == (batch_norm != "none")


@pytest.mark.slow
def test_it_learns_digits_and_writes_its_pages(tmp_path):
    images = load_digits().images / 16
    autoencoder = BCapsAutoencoder(16, 8, encoder="convolutional", folder=tmp_path)
    autoencoder.fit(images[:1500])
    assert -autoencoder.score(images[1500:]) < 0.6 * images.var(axis=0).mean()
    assert (tmp_path / "explorer.html").exists()

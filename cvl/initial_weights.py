"""The initial weights, which the paper leaves open: they are fitted to a sample of the images.

Squash is flat at both ends, and a capsule that starts at either never learns. No fixed spread of
the weights avoids both for every image size, contrast and number of clusters. A decoder that starts
grey is as harmful: the quickest way from there to the mean image is a capsule of length 1 for every
image.
"""

import itertools
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops
from scipy.special import logit

from common.layers import DigitCaps, PrimaryCaps

SAMPLE = 512  # The images that are looked at.
SPREAD = 0.5  # Of a convolution's outputs, before its ReLU. It gives primary capsules of about 0.5.
LENGTH = 0.5  # Of a class capsule before squash, which makes it 0.2.
DARKEST = 1e-3  # Keeps the sigmoid off its own flat ends.


def _standardise(convolution: layers.Conv2D, inputs: np.ndarray) -> None:
    """Gives each filter's outputs the mean 0, and all of them together the spread SPREAD."""
    kernel = convolution.kernel.numpy()
    outputs = ops.convert_to_numpy(convolution.convolution_op(inputs, kernel))
    means = outputs.mean(axis=(0, 1, 2))
    if spread := outputs.std(axis=0).mean():
        convolution.set_weights([kernel * SPREAD / spread, -means * SPREAD / spread])


def _centre(capsules: DigitCaps, children: np.ndarray) -> None:
    """Makes each child's mean cast no vote, so that parents tell of how an image differs."""
    transforms = capsules.get_transforms()  # [m, N, v, d]
    mean = children.mean(axis=0)  # [N, d]
    along = mean / np.maximum(np.linalg.norm(mean, axis=-1, keepdims=True), 1e-12)
    transforms = transforms - np.einsum("mnvd,nd,ne->mnve", transforms, along, along, optimize=True)
    sums = np.tensordot(children, transforms, ((1, 2), (1, 3))) / len(transforms)  # [B, m, v]
    if (length := np.linalg.norm(sums, axis=-1).mean()) > 1e-4 * transforms.std():
        capsules.set_transforms(transforms * LENGTH / length)


def _fit_encoder(encoder: keras.Sequential, images: np.ndarray) -> None:
    """Scales the drawn weights layer by layer, for images [B, H, W, C]."""
    x = images
    for layer in encoder.layers:
        if isinstance(layer, DigitCaps):
            return _centre(layer, x)
        convolution = layer.convolution if isinstance(layer, PrimaryCaps) else layer
        if isinstance(convolution, layers.Conv2D):
            _standardise(convolution, x)
        x = ops.convert_to_numpy(ops.cast(layer(x), "float32"))
    return None


def _fit_decoder(decoder: keras.Sequential, images: np.ndarray) -> None:
    """Makes a capsule of length 0 decode to the mean of the images [B, H, W, C]."""
    mean = np.clip(images.mean(axis=0).ravel(), DARKEST, 1 - DARKEST)
    decoder.layers[-1].bias.assign(logit(mean))


def fit(model: Any, images: np.ndarray) -> None:
    """Fits those of a CVL's networks that are ours and fresh, which their biases of 0 show."""
    config, own = model.config, model.own_networks
    for name, wanted, fit_network in (
        ("encoder", config.encoder_start == "fitted", _fit_encoder),
        ("decoder", config.decoder_start == "mean_image", _fit_decoder),
    ):
        network = getattr(model, name)
        biases = (weight.numpy() for weight in network.weights if weight.name == "bias")
        if wanted and name not in own and not any(map(np.any, biases)):
            fit_network(network, images)


def sample_of(x: Any) -> np.ndarray | None:
    """Some of the images that Keras's `fit` is given. A plain generator would lose them."""
    if isinstance(x, keras.utils.PyDataset):
        return sample_of(keras.utils.unpack_x_y_sample_weight(x[0])[0])
    if isinstance(x, tf.data.Dataset):
        batches = (keras.utils.unpack_x_y_sample_weight(each)[0] for each in itertools.islice(x, 8))
        return np.concatenate(list(map(sample_of, batches)))[:SAMPLE]  # type: ignore[arg-type]
    if isinstance(x, dict):
        return sample_of(x["sources"][:, 0])
    if not hasattr(x, "shape"):
        return None
    return np.asarray(x[:: max(1, len(x) // SAMPLE)][:SAMPLE])  # A set may be sorted by class.

"""The initial weights, which the paper leaves open: they are fitted to a sample of the images.

Squash is flat at both ends, and a capsule that starts at either never learns. No fixed spread of
the weights avoids both for every image size, contrast and number of clusters. A decoder that starts
grey is as harmful: the quickest way from there to the mean image is a capsule of length 1 for every
image.

Among many clusters, that is not enough. Eq. 11 then takes every capsule that wins now and then to
length 1, and the longest tells nothing. So there each capsule starts on a group of like images.
"""

import functools
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from scipy.special import logit
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from common.layers import DigitCaps, PrimaryCaps
from cvl.config import PaperConfig

SPREAD = 0.5  # Of a convolution's outputs, before its ReLU. It gives primary capsules of about 0.5.
LENGTH = 0.5  # Of a class capsule before squash, which makes it 0.2.
SEEDED_LENGTH = 1.5  # Of a seeded capsule on its own group, before squash.
RIDGE = 0.1  # As a share of the inputs' variance.
DARKEST = 1e-3  # Keeps the sigmoid off its own flat ends.


def sample_size(config: PaperConfig) -> int:
    """Returns the number of images that the initial weights are fitted to."""
    return max(512, 16 * config.num_clusters)


def _standardise(convolution: layers.Conv2D, inputs: np.ndarray) -> None:
    """Gives each filter's outputs the mean 0, and all of them together the spread SPREAD."""
    if not convolution.use_bias:
        return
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
    """Scales the random weights layer by layer, for images [B, H, W, C]."""
    x = images
    for layer in encoder.layers:
        if isinstance(layer, DigitCaps):
            return _centre(layer, x)
        convolution = layer.convolution if isinstance(layer, PrimaryCaps) else layer
        if isinstance(convolution, layers.Conv2D):
            _standardise(convolution, x)
        x = ops.convert_to_numpy(ops.cast(layer(x), "float32"))
    return None


def _last_dense(decoder: keras.Model) -> layers.Dense | None:
    """Returns the decoder's last layer, if it is the dense sigmoid layer of Fig. 6."""
    last = decoder.layers[-1]
    is_dense = isinstance(last, layers.Dense) and last.use_bias
    return last if is_dense and last.activation is keras.activations.sigmoid else None


def _fit_decoder(pixels: layers.Dense, images: np.ndarray) -> None:
    """Makes a capsule of length 0 decode to the mean of the images [B, H, W, C]."""
    mean = np.clip(images.mean(axis=0).ravel(), DARKEST, 1 - DARKEST)
    pixels.bias.assign(logit(mean))


def _regress(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns the matrix [inputs, targets] that maps these rows onto those."""
    ridge = Ridge(RIDGE * inputs.var(axis=0).sum() + 1e-6, fit_intercept=False)
    return ridge.fit(np.float64(inputs), targets).coef_.T.reshape(inputs.shape[1], -1)


def _seed(model: Any, images: np.ndarray, decoder_too: bool) -> None:
    """Makes each capsule long on one k-means group of the images, and decode to its mean."""
    config, flat = model.config, images.reshape(len(images), -1)
    count = min(config.num_clusters, len(np.unique(flat, axis=0)))
    with threadpool_limits(1, "openmp"):  # Threads would add up the means in any order.
        groups = KMeans(count, n_init=1, random_state=config.seed).fit(flat)
    *stem, capsules = model.encoder.layers
    children = functools.reduce(
        lambda x, layer: np.asarray(layer(x), "f"), stem, images
    )  # [B, N, d]
    members = np.eye(config.num_clusters)[groups.labels_]
    detectors = _regress(children.reshape(len(flat), -1), members).reshape(*children.shape[1:], -1)
    drawn = capsules.get_transforms()  # [m, N, v, d]
    directions = drawn[:, 0, :, 0] / np.linalg.norm(drawn[:, 0, :, 0], axis=1, keepdims=True)
    seeded = np.einsum("ndm,mv->mnvd", detectors, directions) * SEEDED_LENGTH * len(drawn)
    capsules.set_transforms(seeded + 0.1 * drawn)
    if decoder_too:
        pixels = model.decoder.layers[-1]
        hidden = keras.Model(model.decoder.inputs[0], pixels.input)
        codes = np.asarray(model(images))[np.arange(len(flat)), groups.labels_]
        logits = logit(np.clip(groups.cluster_centers_, 0.02, 0.98)) - pixels.bias.numpy()
        pixels.kernel.assign(_regress(np.asarray(hidden(codes), "f"), logits[groups.labels_]))


def fit(model: Any, images: np.ndarray) -> None:
    """Fits those of a CVL's networks that are ours and fresh, which their biases of 0 show."""

    def is_fresh(name: str) -> bool:
        biases = (
            weight.numpy() for weight in getattr(model, name).weights if weight.name == "bias"
        )
        return name not in model.own_networks and not any(map(np.any, biases))

    config = model.config
    pixels = _last_dense(model.decoder) if is_fresh("decoder") else None
    if decoder_too := config.decoder_start == "mean_image" and pixels is not None:
        _fit_decoder(pixels, images)
    is_stack = isinstance(model.encoder, keras.Sequential)  # Only a stack is fitted layer by layer.
    if config.encoder_start != "drawn" and is_stack and is_fresh("encoder"):
        _fit_encoder(model.encoder, images)
        if config.encoder_start == "seeded" and isinstance(model.encoder.layers[-1], DigitCaps):
            _seed(model, images, decoder_too)

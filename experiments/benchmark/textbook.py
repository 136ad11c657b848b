"""The plain way to write the same mathematics, for the benchmark to time against."""

import functools
import inspect

import keras
from keras import layers

from common.layers import DigitCaps, dynamic_routing, squash
from cvl import CVL
from cvl.config import PaperConfig

capsules = functools.partial(DigitCaps, routing=dynamic_routing)


class _DecodingAll(CVL):
    reconstruct = inspect.unwrap(CVL.reconstruct)  # The equation, without its tuned form.


def cvl(config: PaperConfig, image_shape: tuple[int, ...]) -> CVL:
    """Builds CVL with stock convolutions, plain routing, and gradients through every decoding."""
    ours = CVL(config, image_shape)
    config = ours.config
    sizes = zip(config.filters, config.kernel_sizes, config.strides, strict=True)
    stack = [
        *(layers.Conv2D(*size, padding="same", activation="relu") for size in sizes),
        layers.Reshape((-1, config.primary_dim)),
        layers.Activation(squash),
        capsules(config.num_clusters, config.capsule_dim, config.routings, config.routing_bias),
    ]
    model = _DecodingAll(config, image_shape, keras.Sequential(stack), ours.decoder)
    model.set_weights(ours.get_weights())
    return model

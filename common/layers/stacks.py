"""A convolutional encoder and decoder for images of any size. They are ours, and in neither paper.

Each layer of the encoder halves the grid, and each layer of the decoder doubles it. If the latent
dimensions can be dealt out evenly over a grid, at least four to a position, they lie on the first
such grid. Each then describes one region, and all regions share their weights, which few images
are enough to learn. Otherwise each latent dimension sees the whole image.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from keras import initializers, layers, ops

from common.backend.xla import Tensor
from common.layers.conv_caps import ConvCaps
from common.layers.digit_caps import CapsuleLengths
from common.layers.fast.convolution import Convolution
from common.layers.primary_caps import PrimaryCaps
from common.layers.supervised import Length

LEAST_LATENTS = 4  # At each position of a latent grid.
# The error on held-out flower photographs guided these three.
LEAK = 0.5  # The slope of the ReLUs below zero. A network that is nearly linear learns quickly.
VARYING = 0.5  # The spread of the hidden capsules around their constant part.
Z_GAIN = 4.0  # Lengths vary little, so the decoder magnifies z.
SMALLEST_SIDE = 4  # The grid is halved until it is this small, or until the latents fit it.


class Grids(NamedTuple):
    """The rows and columns of the image, and of the grid after each halving."""

    sizes: list[tuple[int, int]]
    latents: int  # The latent dimensions at each position of the last grid. 0 if they have none.

    @classmethod
    def of(cls, image_shape: tuple[int, ...], latent_dim: int) -> "Grids":
        sizes = [(image_shape[0], image_shape[1])]
        while True:
            sizes.append((math.ceil(sizes[-1][0] / 2), math.ceil(sizes[-1][1] / 2)))
            latents, rest = divmod(latent_dim, math.prod(sizes[-1]))
            fits = latents >= LEAST_LATENTS and not rest
            if len(sizes) > 2 and (fits or max(sizes[-1]) <= SMALLEST_SIDE):
                return cls(sizes, latents if fits else 0)

    def channels(self, level: int) -> int:
        """Returns the width of the maps after this many halvings."""
        return min(16 * level, 64)


def _small(seed: int) -> initializers.Initializer:
    return initializers.VarianceScaling(1 / 3, distribution="uniform", seed=seed)


def _activated(x: Tensor) -> Tensor:
    return ops.leaky_relu(x, LEAK)


def _convolution(filters: int, strides: int, seed: int, name: str, size: int = 3) -> layers.Layer:
    return Convolution(
        filters,
        size,
        strides,
        "same",
        data_format="channels_last",
        kernel_initializer=_small(seed),
        name=name,
    )


def _stem(images: Tensor, grids: Grids, seeds: Iterator[int]) -> Tensor:
    """Makes every halving but the last two, with plain convolutions."""
    maps = images - 0.5
    for level in range(1, len(grids.sizes) - 2):
        maps = _convolution(grids.channels(level), 2, next(seeds), f"convolution{level}", 4)(maps)
        maps = _activated(maps)
    return maps


class Sizes(NamedTuple):
    latent_dim: int
    types: int  # Capsules at each position of the two hidden capsule layers.
    capsule_dim: int
    head_dim: int


def capsule_heads(
    images: Tensor,
    sizes: Sizes,
    seeds: Iterator[int],
    norm: Callable,
    new_routing: Callable,
    routings: int,
    use_bias: bool,
) -> list[Tensor]:
    """Maps images [B, H, W, C] to μ and σ [B, L], each the lengths of a layer of capsules."""
    grids = Grids.of(images.shape[1:], sizes.latent_dim)

    def routed(
        kind: type, count: int, dim: int, name: str, below: Tensor, **options: Any
    ) -> Tensor:
        """Adds a layer whose sums start about as long as its children.

        Routing divides a sum by the number of parents. Large transforms could make up for that,
        but Adam would move them slowly, so the children are scaled instead.
        """
        children = math.prod(below.shape[1:-1]) if kind is CapsuleLengths else 9 * below.shape[-2]
        initializer = initializers.RandomNormal(0.0, 1 / math.sqrt(children * dim), next(seeds))
        options |= {"routing": new_routing(), "routings": routings}
        layer = kind(
            count, dim, kernel_initializer=initializer, use_bias=use_bias, name=name, **options
        )
        return layer(below * count)

    types, dim = sizes.types, sizes.capsule_dim
    primary = PrimaryCaps(
        types,
        dim,
        activation=None,
        kernel_initializer=initializers.HeNormal(next(seeds)),
        flatten=False,
        name="primary_caps",
    )(_stem(images, grids, seeds))
    hidden = routed(ConvCaps, types, dim, "hidden", primary, strides=2)
    # A length ignores the sign of a sum. Around a constant it follows the image almost linearly.
    hidden = (1 + VARYING * norm(hidden, axis=3)) / math.sqrt(dim)  # [B, rows, columns, types, dim]

    def head(name: str) -> Tensor:
        if not grids.latents:
            return routed(CapsuleLengths, sizes.latent_dim, sizes.head_dim, name, hidden)
        capsules = routed(ConvCaps, grids.latents, sizes.head_dim, name, hidden)
        return _flat(Length()(capsules))

    return [head("mu"), head("sigma")]


def plain_heads(images: Tensor, sizes: Sizes, seeds: Iterator[int], norm: Callable) -> list[Tensor]:
    """Replaces each layer of `capsule_heads` by a plain one with about as many parameters."""
    grids = Grids.of(images.shape[1:], sizes.latent_dim)
    hidden = _stem(images, grids, seeds)
    for name in ("primary", "hidden"):
        width = sizes.types * sizes.capsule_dim
        hidden = _activated(_convolution(width, 2, next(seeds), name)(hidden))
    hidden = norm(hidden, axis=3)

    def head(name: str) -> Tensor:
        count = grids.latents or sizes.latent_dim
        if grids.latents:
            wide = _convolution(count * sizes.head_dim, 1, next(seeds), f"{name}_hidden")(hidden)
        else:
            wide = _dense(count * sizes.head_dim, next(seeds), f"{name}_hidden")(_flat(hidden))
        return _flat(_dense(count, next(seeds), name)(_activated(wide)))

    return [head("mu"), head("sigma")]


def _dense(units: int, seed: int, name: str) -> layers.Layer:
    return layers.Dense(units, kernel_initializer=initializers.GlorotUniform(seed), name=name)


def _flat(x: Tensor) -> Tensor:
    return layers.Flatten("channels_last")(x)


def _doubled(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """Turns each position's channels into 2×2 positions (Shi et al., 2016), and crops to `size`."""
    _, rows, columns, channels = maps.shape
    blocks = ops.reshape(maps, (-1, rows, columns, 2, 2, channels // 4))
    doubled = ops.reshape(
        ops.transpose(blocks, (0, 1, 3, 2, 4, 5)), (-1, 2 * rows, 2 * columns, channels // 4)
    )
    return doubled[:, : size[0], : size[1]]


def _pixels(logits: Tensor) -> Tensor:
    """Applies a sigmoid, whose gradient is everywhere the one that it has at 0.

    With the true gradient, a decoder of mostly black images can turn all black and never recover.
    The squared error then pulls on the logits as a cross-entropy would, towards the same image.
    """
    return ops.stop_gradient(ops.sigmoid(logits)) + (logits - ops.stop_gradient(logits)) / 4


def decoded(z: Tensor, image_shape: tuple[int, ...], seeds: Iterator[int]) -> Tensor:
    """Maps z [B, L] to images [B, H, W, C].

    It has no batch norm, whose stored statistics lag behind z and make the test error erratic.
    """
    grids = Grids.of(image_shape, z.shape[-1])
    top = len(grids.sizes) - 1
    z = Z_GAIN * z
    shape = (-1, *grids.sizes[top], grids.latents or grids.channels(top))
    if grids.latents:
        maps = _convolution(grids.channels(top), 1, next(seeds), "hidden")(ops.reshape(z, shape))
    else:
        maps = ops.reshape(_dense(math.prod(shape[1:]), next(seeds), "hidden")(z), shape)
    maps = _activated(maps)
    for level in reversed(range(top)):
        channels = grids.channels(level) or image_shape[2]
        maps = _convolution(4 * channels, 1, next(seeds), f"upsampling{level}")(maps)
        maps = _doubled(_activated(maps) if level else _pixels(maps), grids.sizes[level])
    return maps

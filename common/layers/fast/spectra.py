"""A convolution with a large kernel as products of spectra, which needs far fewer multiplications.

A stride s splits the image and the kernel into s × s *phases*, which count as further channels of
a smaller convolution without a stride. After a Fourier transform over the positions, that is one
matrix product over the channels for each frequency. Half of a real image's frequencies mirror the
others, and Gauss's rule takes a complex product in three real ones. The transforms are small, so
they are matrix products too.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from keras import ops

from common.backend.xla import Tensor, barrier, together

GAIN = 2  # It must save this factor in multiplications, since it moves more memory.


class Grids(NamedTuple):
    """The rows and columns of each phase of the kernel, and those of the output."""

    taps: tuple[int, ...]
    outputs: tuple[int, ...]

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(a + b - 1 for a, b in zip(self.taps, self.outputs, strict=True))


def grids_of(kernel_size: tuple, strides: tuple, outputs: tuple) -> Grids:
    return Grids(
        tuple(math.ceil(a / b) for a, b in zip(kernel_size, strides, strict=True)), outputs
    )


def is_quicker(batch: int, kernel_shape: tuple, strides: tuple, outputs: tuple) -> bool:
    """Counts the multiplications here and in a plain convolution. Many channels favour these."""
    *kernel_size, channels, filters = kernel_shape
    grids, depth = grids_of(tuple(kernel_size), strides, outputs), math.prod(strides) * channels
    pixels, taps, positions = map(math.prod, (grids.inputs, grids.taps, outputs))
    transforms = pixels * batch * depth + taps * depth * filters + positions * batch * filters
    ours = 1.5 * pixels * (batch * depth * filters + transforms)
    return GAIN * ours < batch * positions * math.prod(kernel_shape)


def _transforms(grids: Grids) -> tuple[np.ndarray, ...]:
    """Returns the transforms [R, positions] of the image and the kernel, and the inverse.

    With an image's a − ib and a kernel's c − id, the R products are a·c, b·d and (a + b)·(c − d).
    A frequency that is its own mirror is real, and needs only the first.
    """
    sizes = np.array(grids.inputs)
    frequencies = np.indices(grids.inputs).reshape(2, -1).T
    own, mirror = np.arange(len(frequencies)), (-frequencies % sizes) @ (sizes[1], 1)
    frequencies, is_complex = frequencies[own <= mirror], (own < mirror)[own <= mirror]

    def waves(grid: tuple) -> tuple[np.ndarray, np.ndarray]:
        angles = 2 * np.pi * (frequencies / sizes) @ np.indices(grid).reshape(2, -1)
        return np.cos(angles), np.sin(angles)

    def stacked(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
        return np.concatenate([first, second[is_complex], third[is_complex]], dtype=np.float32)

    (a, b), (c, d) = waves(grids.inputs), waves(grids.taps)
    cos, sin = (wave * (1 + is_complex[:, None]) / sizes.prod() for wave in waves(grids.outputs))
    return stacked(a, b, a + b), stacked(c, d, c - d), stacked(cos - sin, cos + sin, sin).T


def _phases(x: Tensor, grid: tuple, strides: tuple, margins: tuple = (0, 0)) -> Tensor:
    """Pads or crops x [..., H, W, C] to [..., rows, row phase, columns, column phase, C]."""
    height, width = (size * stride for size, stride in zip(grid, strides, strict=True))
    x = x[:, : height - margins[0], : width - margins[1]]
    missing = height - margins[0] - x.shape[1], width - margins[1] - x.shape[2]
    x = ops.pad(x, [(0, 0), *zip(margins, missing, strict=True), (0, 0)])
    return ops.reshape(x, (-1, grid[0], strides[0], grid[1], strides[1], x.shape[-1]))


def _along_rows(matrix: np.ndarray, x: Tensor) -> Tensor:
    """Multiplies the first axis of x [positions or R, ·, ·] by the matrix."""
    product = barrier(ops.matmul(matrix, ops.reshape(barrier(x), (matrix.shape[1], -1))))
    return ops.reshape(product, (len(matrix), -1, x.shape[2]))


def convolve(
    images: Tensor, kernel: Tensor, strides: tuple, margins: tuple, outputs: tuple
) -> Tensor:
    """Maps images [B, H, W, C] to [B, *outputs, F]. `margins` pads them above and on the left."""
    *kernel_size, channels, filters = kernel.shape
    grids, depth = grids_of(tuple(kernel_size), strides, outputs), math.prod(strides) * channels
    of_images, of_kernel, inverse = _transforms(grids)

    @ops.custom_gradient
    def convolved(x: Tensor, w: Tensor) -> tuple[Tensor, Callable]:
        x, w = _along_rows(of_images, x), _along_rows(of_kernel, w)  # [R, B, depth], [R, depth, F]

        def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
            upstream = _along_rows(inverse.T, upstream)
            d_x = _along_rows(of_images.T, ops.matmul(upstream, ops.swapaxes(w, 1, 2)))
            # The kernel's spectra are the largest tensor, and their gradient now takes their place.
            d_x, later = together([d_x, x])
            return d_x, _along_rows(of_kernel.T, ops.matmul(ops.swapaxes(later, 1, 2), upstream))

        return _along_rows(inverse, ops.matmul(x, w)), gradient

    x = ops.transpose(_phases(images, grids.inputs, strides, margins), (1, 3, 0, 2, 4, 5))
    w = _phases(ops.reshape(kernel, (1, *kernel_size, -1)), grids.taps, strides)
    w = ops.reshape(ops.transpose(w[0], (0, 2, 1, 3, 4)), (-1, depth, filters))
    maps = convolved(ops.reshape(x, (math.prod(grids.inputs), -1, depth)), w)
    return ops.transpose(ops.reshape(maps, (*outputs, -1, filters)), (2, 0, 1, 3))

"""The decoder: one template for each capsule, and a linear map from the capsule to its pose.

Sizes: B images, m capsules of size v, C channels, P pixels.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from common.backend import replicas
from common.backend.xla import Tensor, barrier, computed_once
from common.layers import length
from cvl.presets import CVLConfig
from cvl.templates import warps

# A pose holds a warp, and then a gain and an offset of the logits, which thicken or thin a stroke.
POSE_SIZE = 2 * warps.TERMS + 2
# Adam moves all weights at one rate, so these factors set how fast each part learns.
LOGIT_UNIT = 8.0
AFFINE_UNIT, BEND_UNIT, GAIN_UNIT, OFFSET_UNIT = 0.5, 0.25, 0.5, 2.0
COLOUR_COST = 0.01  # The weight of black and of white in `colour_fit`, beside all pixels' 1.


class ColourFit(NamedTuple):
    """In each channel, gain · drawing + offset comes closest to the image."""

    gain: Tensor  # [..., C]
    offset: Tensor  # [..., C]
    error: Tensor  # The mean squared error [...] that is left, with the cost of the colours.


@computed_once
def colour_fit(drawings: Tensor, images: Tensor) -> ColourFit:
    """Recolours drawings [..., C, P] to match images, by least squares.

    So a shape fits its template in any colour and on any paper. Two more pixels ask that black stay
    black and white stay white. They weigh little, but where the shapes agree, the colour decides.
    """

    def mean(values: Tensor) -> Tensor:
        return barrier((ops.mean(barrier(values), axis=-1) + COLOUR_COST) / (1 + 2 * COLOUR_COST))

    drawn, shown = mean(drawings), mean(images)
    covariance = mean(drawings * images) - drawn * shown
    gain = covariance / (mean(drawings * drawings) - drawn * drawn)
    left = mean(images * images) - shown * shown - gain * covariance
    return ColourFit(gain, shown - gain * drawn, ops.mean(left, axis=-1))


class Templates(keras.layers.Layer):
    """Maps capsules [B, m, v] to their warped templates, flat [B, m, d].

    >>> Templates((8, 6, 1))(keras.Input((10, 24))).shape
    (None, 10, 48)
    """

    def __init__(self, image_shape: tuple[int, ...], **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32"} | kwargs)
        self.image_shape = tuple(image_shape)

    def build(self, input_shape: tuple) -> None:
        _, count, size = input_shape
        self.logits = self.add_weight((count, *self.image_shape), "zeros", name="logits")
        self.pose_maps = self.add_weight((count, size, POSE_SIZE), "zeros", name="pose_maps")
        # The unit of each number of a pose. It is 0 while that number is not yet in use.
        self.units = self.add_weight(
            (POSE_SIZE,), "zeros", trainable=False, aggregation=replicas.SAME_ON_ALL, name="units"
        )

    def allow(self, thickness: bool, bend: bool) -> None:
        """Says what a pose may change beside its affine map."""
        warp = np.where(np.arange(warps.TERMS) < warps.AFFINE, AFFINE_UNIT, BEND_UNIT * bend)
        units = [*warp, *warp, GAIN_UNIT * thickness, OFFSET_UNIT * thickness]
        self.units.assign(np.array(units, "float32"))

    def pictures(self) -> np.ndarray:
        """Returns the templates [m, H, W, C], from 0 to 1."""
        return ops.convert_to_numpy(ops.sigmoid(LOGIT_UNIT * self.logits))

    @computed_once
    def poses(self, capsules: Tensor) -> Tensor:
        """Returns the poses [B, m, POSE_SIZE]. They depend on the capsules' directions alone."""
        directions = barrier(capsules / (length(capsules, keepdims=True) + 1e-3))
        return ops.einsum("bmv,mvp->bmp", directions, self.pose_maps) * self.units

    @computed_once
    def draw(self, which: Tensor, poses: Tensor, pixels: Any = slice(None)) -> Tensor:
        """Draws some `pixels` [N, C, P] of the templates `which` [N] in poses [N, POSE_SIZE]."""
        height, width, _ = self.image_shape
        places = warps.places(warp_of(poses), height, width, pixels)
        logits = warps.sample(LOGIT_UNIT * self.logits, which, *places)
        return ops.sigmoid(logits * (1 + poses[:, -2, None, None]) + poses[:, -1, None, None])

    def draw_each(self, poses: Tensor, pixels: Any = slice(None)) -> Tensor:
        """Draws every template [B, m, C, P] in its own pose [B, m, POSE_SIZE]."""
        count = poses.shape[1]
        which = ops.arange(ops.shape(poses)[0] * count) % count
        drawn = self.draw(which, ops.reshape(poses, (-1, POSE_SIZE)), pixels)
        return ops.reshape(drawn, (-1, count, *drawn.shape[1:]))

    def call(self, capsules: Tensor) -> Tensor:
        drawn = ops.transpose(self.draw_each(self.poses(capsules)), (0, 1, 3, 2))
        return ops.reshape(drawn, (-1, *self.compute_output_shape(capsules.shape)[1:]))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return *input_shape[:2], int(np.prod(self.image_shape))


def warp_of(poses: Tensor) -> Tensor:
    """Returns the warps [N, 2, TERMS] of poses [N, POSE_SIZE]."""
    return ops.reshape(poses[:, :-2], (-1, 2, warps.TERMS))


def decoder(config: CVLConfig, image_shape: tuple[int, ...], seeds: Iterator[int]) -> keras.Model:
    """In place of Eq. 7: all capsules [B, m, v] to flat images [B, m, d]."""
    capsules = keras.Input((config.num_clusters, config.capsule_dim))
    return keras.Sequential([capsules, Templates(image_shape, name="templates")], name="decoder")

"""How a trained model fits each image [B, H, W, C] with the template of its most active capsule."""

import math

import numpy as np
from keras import ops

from common.backend.xla import Tensor
from cvl.templates import framing, warps
from cvl.templates.decoder import colour_fit, warp_of
from cvl.templates.model import TemplateCVL

COLUMNS = ("rotation", "scale", "shift_x", "shift_y", "error")
PAPER_WEIGHT = 1e-3  # Of a blank pixel beside the strongest ink, in the affine map of a pose.


def _fit(model: TemplateCVL, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the framed images, their poses, and their warped templates in their own colours."""
    framed = model.frame(images)
    capsules = model.encode(framed)
    clusters = ops.argmax(model.activations(capsules), axis=1)
    own = ops.one_hot(clusters, model.config.num_clusters)[..., None]
    poses = ops.sum(own * model.templates.poses(capsules), axis=1)
    drawn = model.templates.draw(clusters, poses)  # [B, C, P]
    gain, offset, _ = colour_fit(drawn, model.planes(framed))
    coloured = ops.transpose(gain[..., None] * drawn + offset[..., None], (0, 2, 1))
    return framed, poses, ops.clip(model.as_images(ops.reshape(coloured, ops.shape(framed))), 0, 1)


def _affine_part(framed: Tensor, poses: Tensor) -> tuple[Tensor, Tensor]:
    weights = ops.max(framing.ink_of(framed), axis=-1) + PAPER_WEIGHT
    return warps.affine_part(warp_of(poses), weights)


def describe(model: TemplateCVL, images: Tensor) -> dict[str, Tensor]:
    """Returns how each image differs from its template, as columns [B] of a table.

    `rotation` is in degrees, anticlockwise. `scale` is above 1 for an image that is larger than its
    template. `shift_x` and `shift_y` are in pixels, to the right and down. `error` is the mean
    squared difference between the framed image and its fit.
    """
    images = model.as_images(images)
    framed, poses, fitted = _fit(model, images)
    matrix, offset = _affine_part(framed, poses)
    (a, b), (c, d) = (ops.unstack(matrix[:, i], axis=1) for i in range(2))
    centre, stride = model.frame_of(images)
    shift = centre - framing.whole(images).centre + stride[:, None] * offset
    return {
        "rotation": ops.arctan2(c - b, a + d) * (180 / math.pi),
        "scale": stride * ops.sqrt(ops.abs(a * d - b * c)),
        "shift_x": shift[:, 1],
        "shift_y": shift[:, 0],
        "error": ops.mean(ops.square(fitted - framed), axis=(1, 2, 3)),
    }


def align(model: TemplateCVL, images: Tensor) -> Tensor:
    """Undoes each image's frame and warp, so that it lies on its template. It keeps its colours."""
    images = model.as_images(images)
    framed, poses, _ = _fit(model, images)
    height, width, _ = model.image_shape
    places = warps.inverse(warp_of(poses), _affine_part(framed, poses)[0], height, width)
    return framing.framed(images, model.frame_of(images), ops.unstack(places, axis=1))


def reconstruct(model: TemplateCVL, images: Tensor) -> Tensor:
    """Returns each image's warped template, in the image's own place and colours."""
    images = model.as_images(images)
    (centre, stride), middle = model.frame_of(images), framing.whole(images).centre
    back = framing.Frame(middle + (middle - centre) / stride[:, None], 1 / stride)
    low, high = (end(images, axis=(1, 2, 3), keepdims=True) for end in (ops.min, ops.max))
    return low + (high - low) * framing.framed(_fit(model, images)[2], back)


def stages(model: TemplateCVL, images: np.ndarray) -> np.ndarray:
    """Returns rows [3, B, H, W, C] of the images, their reconstructions, and the aligned images."""
    return np.stack([images, np.asarray(reconstruct(model, images)), align(model, images)])

"""The templates model: CVL whose capsules are poses.

Sizes: B CV samples, k sources, m capsules of size v, C channels, P pixels, d = C·P values.
"""

import math
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.special import logit, softmax

from common.backend import replicas
from common.backend.xla import Tensor, computed_once
from common.errors import UserError
from common.model import Terms
from cvl import initial_weights, losses
from cvl.guided import networks
from cvl.model import CVL, Step, loss_terms
from cvl.presets import CVLConfig
from cvl.templates import decoder, framing, start, warps
from cvl.templates.decoder import colour_fit

FEWEST_JUDGED = 196  # In training, the contest compares this many pixels, or an eighth if more.
JITTER = 0.1  # A random warp of strength 1 has each of its numbers within this of zero.


def judged_pixels(height: int, width: int) -> np.ndarray:
    """Returns the flat indices of some evenly spread pixels, which favour no row or column."""
    rows, columns = warps.grid(height, width)
    order = np.argsort((0.7548776662 * rows + 0.5698402910 * columns) % 1, kind="stable")
    return np.sort(order[: max(FEWEST_JUDGED, height * width // 8)])


@keras.saving.register_keras_serializable("variational_capsules")
class TemplateCVL(CVL):
    """CVL whose decoder can only warp one learned image for each capsule.

    Its losses and its contest compare *framed* images, as `frame` returns them.

    >>> model = TemplateCVL(CVLConfig(preset="templates", num_clusters=3), (8, 6, 1))
    >>> tuple(model(np.zeros((5, 8, 6, 1))).shape), model.templates.pictures().shape
    ((5, 3, 16), (3, 8, 6, 1))
    """

    config: CVLConfig
    config_type = CVLConfig
    make_encoder = staticmethod(networks.encoder)  # type: ignore[assignment]
    make_decoder = staticmethod(decoder.decoder)  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        state = {"trainable": False, "autocast": False, "aggregation": replicas.SAME_ON_ALL}
        count = self.config.num_clusters
        self.radius = self.add_weight((), "zeros", name="radius", **state)  # Of framed ink.
        # Each capsule's wins, their errors, and their leads over the second best, since the last
        # look for idle capsules.
        self.tally = self.add_weight((3, count), "zeros", name="tally", **state)
        # For how many more of those looks each capsule is too new to be judged.
        self.grace = self.add_weight((count,), "zeros", name="grace", **state)

    def _check_network(self, name: str, takes: tuple, *gives: Any) -> None:
        if name == "encoder":
            super()._check_network(name, takes, *gives)
        elif name in self.own_networks:
            raise UserError("the templates preset decodes by its templates: give it no decoder")

    @property
    def templates(self) -> decoder.Templates:
        return self.decoder.layers[0]

    def frame_of(self, images: Tensor) -> framing.Frame:
        if self.config.framing:
            return framing.frame_of(images, self.radius)
        return framing.whole(images)

    def frame(self, images: Tensor, training: bool = False) -> Tensor:
        """Gives images [B, H, W, C] full contrast, and their ink one centre and one radius.

        In training it also warps them a little, at random, so that a small set is not memorised.
        """
        images, places = framing.at_full_contrast(self.read(images)), None
        if training and self.config.warp:
            uniform = self.draw((ops.shape(images)[0], 2, warps.TERMS), stream=2)
            jitter = self.config.warp * JITTER * (2 * uniform - 1)
            height, width, _ = self.image_shape
            places = warps.places(jitter, height, width)
        return framing.framed(images, self.frame_of(images), places)

    def encode(self, framed: Tensor, training: bool = False) -> Tensor:
        """Eq. 6 on the ink of framed images: the capsules [B, m, v]."""
        return super().call(framing.ink_of(framed), training)

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        return self.encode(self.frame(images), training)

    def decode(self, capsules: Tensor, training: bool = False) -> Tensor:
        raise UserError(
            "a capsule of the templates preset is a pose, which does not name its template: "
            "decode all capsules of an image with decode_each, or use cluster_centers_"
        )

    def decode_each(self, capsules: Tensor, training: bool = False) -> Tensor:
        """Returns each capsule's warped template [B, m, d], in the template's own colours."""
        return self.decoder(capsules, training=training)

    def pose_of(self, vectors: Tensor, clusters: Tensor) -> Tensor:
        """Returns the poses [B, POSE_SIZE] that vectors [B, v] give to the templates `clusters`."""
        own = ops.one_hot(clusters, self.config.num_clusters)[..., None]
        return ops.sum(self.templates.poses(own * vectors[:, None]), axis=1)

    @computed_once
    def planes(self, images: Tensor, pixels: Any = slice(None)) -> Tensor:
        """Returns some `pixels` [N, C, P] of N images, which may be flat."""
        *sides, channels = self.image_shape
        planes = ops.transpose(ops.reshape(images, (-1, math.prod(sides), channels)), (0, 2, 1))
        return planes if isinstance(pixels, slice) else ops.take(planes, pixels, axis=2)

    def errors(self, capsules: Tensor, images: Tensor) -> Tensor:
        """Eq. 8 on all pixels: each capsule's squared error [B, m] on its own image."""
        drawn = self.templates.draw_each(self.templates.poses(capsules))
        fit = colour_fit(drawn, self.planes(self.frame(images))[:, None])
        return fit.error * math.prod(self.image_shape)

    def reconstruct(self, capsules: Tensor, sources: Tensor, training: bool) -> tuple[Tensor, ...]:
        """Eq. 8: each source's winner, one-hot [B, k, m], and its squared error [B, k].

        The contest is judged on a few pixels. Only the winner is drawn whole, for the gradient.
        """
        _, count, size = sources.shape
        poses, judged = self.templates.poses(capsules), judged_pixels(*self.image_shape[:2])
        drawn = self.templates.draw_each(poses, judged)  # [B, m, C, P]
        shown = ops.reshape(self.planes(sources, judged), (-1, count, 1, *drawn.shape[2:]))
        errors = ops.stop_gradient(colour_fit(drawn[:, None], shown).error)  # [B, k, m]
        wins = losses.winners(errors, self.boost(training))
        if training:
            self._count(wins, errors)
        winners = ops.reshape(ops.argmax(wins, axis=-1), (-1,))
        best = ops.reshape(ops.matmul(wins, poses), (-1, decoder.POSE_SIZE))
        fit = colour_fit(self.templates.draw(winners, best), self.planes(sources))
        return wins, size * ops.reshape(fit.error, (-1, count))

    def _count(self, wins: Tensor, errors: Tensor) -> None:
        """Adds a batch's contest [B, k, m] to the tally."""
        second = ops.min(ops.where(wins > 0, np.inf, errors), axis=-1, keepdims=True)
        counts = ops.stack([wins, wins * errors, wins * (second - errors)], axis=2)
        self.tally.assign(self.tally + replicas.batch_sum(ops.sum(counts, axis=1)))

    def forward(self, data: Any, training: bool) -> Step:
        """Fig. 2 on framed images."""
        data = self.without_targets(data)
        given = data["sources"] if isinstance(data, dict) else data
        framed = self.frame(ops.reshape(given, (-1, *self.image_shape)), training)
        framed = ops.reshape(framed, (-1, *given.shape[1:]))
        data = data | {"sources": framed} if isinstance(data, dict) else framed
        samples = images, sources, _ = self.sample(data, training)  # Eq. 2 and 3
        capsules = self.encode(images, training)  # Eq. 6
        wins, errors = self.reconstruct(capsules, sources, training)  # Eq. 8
        return self.step_of(samples, capsules, wins, errors, training)

    def objective(self, data: Any, training: bool) -> tuple[Terms, Step]:
        """Returns those of the paper's terms that have a weight. Eq. 11 takes the `logits`."""
        step = self.forward(data, training)
        sharp = step._replace(activations=self.logits(step.activations))
        terms = {
            name: term
            for name, term in loss_terms(self.config, sharp).items()
            if getattr(self.config, "lambda_" + name.removesuffix("_loss"))  # XLA drops the others.
        }
        return self.with_total(terms, step), step

    def logits(self, activations: Tensor) -> Tensor:
        return networks.logits(self.config, activations)

    def probabilities(self, pixels: np.ndarray, activations: np.ndarray) -> np.ndarray:
        """Returns the softmax [N, m] that Eq. 11 fits to the winners."""
        return softmax(np.asarray(self.logits(activations)), axis=1)

    def adapt(self, images: Any) -> None:
        """Fits the frame's radius, the templates and the encoder's start to some images."""
        if self.radius.numpy():
            return
        images = self.read(np.asarray(images))
        radii = np.asarray(framing.moments(images)[1])
        self.radius.assign(max(np.median(radii), min(self.image_shape[:2]) / 4))
        framed = np.asarray(self.frame(images))
        ink = np.asarray(framing.ink_of(framed))
        pictures = start.templates(framed, ink, self.config.num_clusters, self.config.seed)
        self.templates.logits.assign(logit(pictures) / decoder.LOGIT_UNIT)
        initial_weights.fit(self, ink[: initial_weights.sample_size(self.config)])

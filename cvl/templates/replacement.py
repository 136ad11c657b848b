"""Replaces idle capsules with copies of those that fit their images worst. It reads no label.

A capsule's *lead* on an image that it wins is the second best error minus its own. The sum of its
leads is its *use*: how much the total error would rise without it.
"""

import logging

import keras
import numpy as np

from common.layers import DigitCaps
from cvl.templates.decoder import LOGIT_UNIT
from cvl.templates.model import TemplateCVL

log = logging.getLogger(__name__)

# A capsule is idle if both its use and its mean lead are below these shares of the median. A small
# class has little use, but a clear lead. A second template for one class has neither.
# Two similar classes have little use too, and a late mistake cannot be mended. So the first share
# falls from the first look to the last.
LOW_USE, LOW_LEAD = (0.5, 0.3), 0.8
RARE = 0.002  # A mean lead counts this share of the images too, as wins without a lead.
GRACE = 4  # A copy and its original are left alone for this many looks, while they part.
NOISE = 0.1  # On the logits of a copy.


def pairs(tally: np.ndarray, is_new: np.ndarray, progress: float) -> list[tuple[int, int]]:
    """Returns the idle capsules, at most one in ten, each with the capsule that it will copy.

    `tally` [3, m] holds each capsule's wins, their total error, and its use. `progress` runs
    from 0 at the first look to 1 at the last.
    """
    wins, errors, use = tally
    lead = use / (wins + RARE * wins.sum())
    busy = wins > 0
    if not busy.any() or np.median(use[busy]) <= 0:
        return []
    low_use = np.interp(progress, (0, 1), LOW_USE)
    worth = np.maximum(
        use / (low_use * np.median(use[busy])), lead / (LOW_LEAD * np.median(lead[busy]))
    )
    idle = [i for i in np.argsort(worth, kind="stable") if worth[i] < 1 and not is_new[i]]
    idle = idle[: max(1, len(wins) // 10)]
    settled = busy & ~is_new
    worst = [i for i in np.argsort(-errors, kind="stable") if settled[i] and i not in idle]
    return [(int(target), int(source)) for target, source in zip(idle, worst, strict=False)]


def _encoder_parts(model: TemplateCVL) -> list[tuple[keras.Variable, tuple, int]]:
    """Returns the encoder's weights that belong to single capsules.

    Each comes with a shape in which one axis counts the capsules, and with that axis.
    """
    last = [layer for layer in getattr(model.encoder, "layers", ()) if layer.weights][-1:]
    if last and isinstance(last[0], DigitCaps) and model.encoder.layers[-1] is last[0]:
        bias = [(last[0].bias, last[0].bias.shape, 1)] if last[0].use_bias else []
        return [(last[0].kernel, last[0].kernel.shape, 2), *bias]
    if "encoder" in model.own_networks:
        return []
    count = model.config.num_clusters  # It is the plain head, which ends in a dense layer.
    return [(each, (-1, count, each.shape[-1] // count), 1) for each in last[0].weights]


def is_possible(model: TemplateCVL) -> bool:
    """Tells whether a capsule can be copied. In a user's own encoder, that needs `DigitCaps`."""
    return bool(_encoder_parts(model))


def copy(model: TemplateCVL, target: int, source: int, random: np.random.Generator) -> None:
    """Gives one capsule the other's votes, pose map and template, with Adam's state for each.

    The two templates then step apart in opposite directions, so that neither is the better one.
    """
    logits, maps = model.templates.logits, model.templates.pose_maps
    adam, weights = model.optimizer, [id(weight) for weight in model.trainable_weights]
    parts = [(logits, logits.shape, 0), (maps, maps.shape, 0), *_encoder_parts(model)]
    for weight, shape, axis in parts:
        states = [
            [each for each in adam.variables if each.name.endswith(kind)][weights.index(id(weight))]
            for kind in ("_momentum", "_velocity")
            if id(weight) in weights
        ]
        for variable in (weight, *states):
            values = np.array(variable.numpy()).reshape(shape)
            by_capsule = np.moveaxis(values, axis, 0)  # It is a view.
            by_capsule[target] = by_capsule[source]
            if variable is logits:
                noise = random.normal(0, NOISE / LOGIT_UNIT, shape[1:])
                by_capsule[[target, source]] += [noise, -noise]
            variable.assign(values.reshape(variable.shape))


def replace_idle(model: TemplateCVL, progress: float, random: np.random.Generator) -> None:
    """Looks at the model's tally once, and replaces the capsules that it shows to be idle."""
    grace = np.maximum(model.grace.numpy() - 1, 0)
    # Right after a replacement, the images of the replaced capsule have yet to settle elsewhere.
    chosen = [] if grace.max() == GRACE - 1 else pairs(model.tally.numpy(), grace > 0, progress)
    for target, source in chosen:
        log.info("Capsule %d was idle, and becomes a copy of capsule %d", target, source)
        copy(model, target, source, random)
        grace[[target, source]] = GRACE
    model.grace.assign(grace)

"""Takes three steps on one device and on two, and stores what they changed: MODEL ONE TWO."""

import sys

import keras
import numpy as np

from bcaps import BCaps, BCapsConfig
from common.backend import devices, replicas
from common.training import steps
from cvl import CVL, CVLConfig
from cvl.guided.model import GuidedCVL
from tests.helpers import TINY_BCAPS, TINY_CVL


def trained(name, mirrors):
    images = np.random.default_rng(0).integers(0, 256, (15, 2, 8, 8, 1), np.uint8)
    examples = images[:, 0]
    with replicas.scope(mirrors):
        if name == "cvl":
            model = CVL(
                CVLConfig(
                    **TINY_CVL,
                    batch_size=7,
                    lambda_clustering=100,
                    transform_std=2,  # Longer capsules move every weight enough to compare.
                    pixel_reduction="sum",
                    capsule_reduction="sum",
                ),
                (8, 8, 1),
            )
        elif name == "guided":
            # With longer capsules and a heavier loss, the decoder moves enough to compare.
            settings = {"batch_size": 7, "transform_std": 2, "lambda_reconstruction": 1}
            model = GuidedCVL(CVLConfig(**TINY_CVL, preset=name, **settings), (8, 8, 1))
            guide = {"backgrounds": images[:, 1:, 0, 0], "clusters": np.arange(15)[:, None] % 3}
            examples = {"sources": images[:, :1], **guide}
        else:
            settings = {"sampling": "batch_statistics", "batch_size": 7}
            model = BCaps(BCapsConfig(**TINY_BCAPS, **settings), (8, 8, 1))
        model.compile(keras.optimizers.SGD(0.02))
        model.optimizer.build(model.trainable_weights)
    before = model.get_weights()
    # Batches of 7, 7 and 1: the replicas get 3 and 4 images, and at last one of them gets none.
    steps.stepper(model, model.train_step, xla=False)(examples)
    copies = model.distribute_strategy.experimental_local_results
    state = [*model.weights, model.running.sums]
    values = [np.array([copy.numpy() for copy in copies(each.value)]) for each in state]
    return [*(value - old for value, old in zip(values, before, strict=False)), values[-1]]


if __name__ == "__main__":
    name, *paths = sys.argv[1:]
    for path, mirrors in zip(paths, (None, devices.mirrored(2)), strict=True):
        np.savez(path, *trained(name, mirrors))

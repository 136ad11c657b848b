"""CVL with an encoder and a loss of our own, swept over that loss's weight to a LaTeX table.

python -m examples.own_encoder [any flags of experiments.sweep]
"""

import subprocess
import sys
from typing import Any

import keras
from keras import layers, ops

import cvl
from common.layers import DigitCaps, squash


def build(config: cvl.CVLConfig, image_shape: tuple[int, ...], sparsity: float = 0.0) -> cvl.CVL:
    """A `model_fn`. A run seeds whatever it builds, and passes its options as keywords."""
    encoder = keras.Sequential(
        [
            keras.Input(image_shape),
            layers.Flatten(),
            layers.Dense(256),
            layers.BatchNormalization(momentum=0.9),
            layers.Dropout(0.1),
            layers.Reshape((32, 8)),
            layers.Activation(squash),  # 32 primary capsules.
            DigitCaps(config.num_clusters, config.capsule_dim),
        ]
    )

    def losing_lengths(step: Any) -> Any:
        """For each image, how long the capsules are that reconstruct none of its sources."""
        return sparsity * ops.mean(ops.where(step.targets > 0, 0.0, step.activations), axis=1)

    model = cvl.CVL(config, image_shape, encoder=encoder)
    model.add_loss_term("sparsity", losing_lengths)
    return model


if __name__ == "__main__":
    flags = ["--model_fn=examples.own_encoder:build", "--vary=sparsity=0,0.03", "--seeds=3"]
    flags += ["--dataset=digits", "--out=runs/own-encoder", *sys.argv[1:]]
    sys.exit(subprocess.call([sys.executable, "-m", "experiments.sweep", *flags]))

"""Efficient-CapsNet (Mazzia, Salvetti and Chiaberge, 2021), with about 160,000 parameters.

python -m examples.efficient_capsnet [--data=mnist.npz] [--epochs=30]

The network and the losses are the paper's. The schedule is ours, and shorter than theirs.
"""

import json
import math

import keras
import numpy as np
from keras import layers

from common.layers import DigitCaps, Length, Mask, exponential_squash, margin_loss
from examples import command_line

BATCH = 64


def networks() -> tuple[keras.Model, keras.Model]:
    """Returns the classifier, and the same with its augmentation and decoder for training."""
    stack = [keras.Input((28, 28, 1))]
    for filters, size, stride in ((32, 5, 1), (64, 3, 1), (64, 3, 1), (128, 3, 2)):
        convolution = layers.Conv2D(
            filters, size, stride, activation="relu", kernel_initializer="he_normal"
        )
        stack += [convolution, layers.BatchNormalization()]
    stack += [
        layers.DepthwiseConv2D(9),  # Each 9×9 map becomes one number of a primary capsule.
        layers.Reshape((16, 8)),
        layers.Activation(exponential_squash),
        DigitCaps(10, 16, kernel_initializer="he_normal", routing="attention"),
    ]
    encoder = keras.Sequential(stack)
    sizes = ((512, "relu"), (1024, "relu"), (784, "sigmoid"))
    decoder = keras.Sequential([layers.Dense(*size) for size in sizes])
    warps = [
        layers.RandomRotation(15 / 360, "constant"),
        layers.RandomZoom(0.1, 0.1, "constant"),
        layers.RandomTranslation(2 / 28, 2 / 28, "constant"),
    ]
    for warp in warps:  # XLA can compile them on JAX, though not on TensorFlow.
        warp.supports_jit = keras.backend.backend() == "jax"
    images, labels = keras.Input((28, 28, 1)), keras.Input((), dtype="int32")
    warped = keras.Sequential(warps)(images)
    capsules = encoder(warped)
    errors = decoder(Mask()(capsules, labels)) - layers.Flatten()(warped)
    trainer = keras.Model([images, labels], [Length()(capsules), keras.ops.mean(errors**2, axis=1)])
    return keras.Sequential([keras.Input((28, 28, 1)), encoder, Length()]), trainer


def main() -> None:
    epochs, (x, y), (x_test, y_test) = command_line.read(__doc__, "mnist", epochs=30)
    keras.utils.set_random_seed(0)
    classifier, trainer = networks()
    rate = keras.optimizers.schedules.CosineDecay(1e-3, epochs * math.ceil(len(x) / BATCH))
    trainer.compile(keras.optimizers.Adam(rate), [margin_loss, "mae"], loss_weights=[1, 0.392])
    run = trainer.fit([x, y], [y, np.zeros(len(x))], BATCH, epochs, verbose=2)
    predicted = classifier.predict(x_test, 500, verbose=0).argmax(axis=1)
    result = {"parameters": classifier.count_params(), "losses": run.history["loss"]}
    print(json.dumps(result | {"test_accuracy": np.mean(predicted == y_test)}))


if __name__ == "__main__":
    main()

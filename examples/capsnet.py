"""The supervised CapsNet of Sabour, Frosst and Hinton (2017) at its full size, without shifts.

python -m examples.capsnet [--data=mnist.npz] [--epochs=2]
"""

import json

import keras
import numpy as np
from keras import layers

from common.layers import Convolution, DigitCaps, Length, Mask, PrimaryCaps, margin_loss
from examples import command_line


def networks() -> tuple[keras.Model, keras.Model]:
    """The classifier of their Fig. 1, and the same with the decoder of Fig. 2 for training."""
    images, labels = keras.Input((28, 28, 1)), keras.Input((), dtype="int32")
    maps = Convolution(256, 9, activation="relu")(images)  # [B, 20, 20, 256]
    primary = PrimaryCaps(
        32, 8, 9, 2, "valid", activation=None, kernel_initializer="glorot_uniform"
    )(maps)  # [B, 1152, 8]
    capsules = DigitCaps(10, 16)(primary)  # [B, 10, 16]
    lengths = Length(name="lengths")(capsules)
    stack = [layers.Dense(512, "relu"), layers.Dense(1024, "relu"), layers.Dense(784, "sigmoid")]
    decoded = keras.Sequential(stack, name="decoder")(Mask()(capsules, labels))
    return keras.Model(images, lengths), keras.Model([images, labels], [lengths, decoded])


def main() -> None:
    epochs, (x, y), (x_test, y_test) = command_line.read(__doc__, "mnist", epochs=2)
    keras.utils.set_random_seed(0)
    classifier, trainer = networks()
    # Section 4.1 weighs the summed squared error by 0.0005, and Keras's "mse" is a mean.
    trainer.compile("adam", [margin_loss, "mse"], loss_weights=[1, 0.0005 * 784], jit_compile=True)
    run = trainer.fit([x, y], [y, x.reshape(-1, 784)], 128, epochs, verbose=2)
    predicted = classifier.predict(x_test, 128, verbose=0).argmax(axis=1)
    result = {"parameters": trainer.count_params(), "losses": run.history["loss"]}
    print(json.dumps(result | {"test_accuracy": np.mean(predicted == y_test)}))


if __name__ == "__main__":
    main()

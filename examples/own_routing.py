"""A second routing algorithm beside dynamic routing, in a small classifier of digits.

python -m examples.own_routing
"""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from common.layers import DigitCaps, Length, PrimaryCaps, margin_loss, squash


@keras.saving.register_keras_serializable("examples")  # So that a saved model opens again.
def cosine_routing(votes: Any, return_couplings: bool = False) -> Any:
    """Like k-means on the sphere: a vote goes to the parents whose direction it shares.

    It maps votes [B, parents, children, dim] to capsules [B, parents, dim]. Unlike dynamic routing,
    it ignores the votes' lengths, and starts each iteration afresh.
    """
    directions, sums = ops.normalize(votes), ops.mean(votes, axis=2)
    for _ in range(3):
        cosines = ops.einsum("bmnd,bmd->bmn", directions, ops.normalize(sums))
        couplings = ops.softmax(2.0 * cosines, axis=1)  # [B, parents, children]
        sums = ops.einsum("bmn,bmnd->bmd", couplings, votes)
    return (squash(sums), couplings) if return_couplings else squash(sums)


def score(routing: Callable | None) -> str:
    digits = load_digits()
    images = digits.images[..., None].astype("float32") / 16
    x, x_test, y, y_test = train_test_split(images, digits.target, random_state=0)

    keras.utils.set_random_seed(0)
    inputs = keras.Input((8, 8, 1))
    primary = PrimaryCaps(4, 8, activation=None)(inputs)
    capsules, couplings = DigitCaps(10, 16, routing=routing)(primary, return_couplings=True)
    model = keras.Model(inputs, Length()(capsules))
    model.compile(keras.optimizers.Adam(0.01), margin_loss)
    model.fit(x, y, batch_size=64, epochs=8, verbose=0)

    accuracy = (model.predict(x_test, verbose=0).argmax(axis=1) == y_test).mean()
    entropy = stats.entropy(keras.Model(inputs, couplings)(x_test), axis=1).mean()
    return f"accuracy {accuracy:.3f}, entropy of the couplings {entropy:.2f}"


if __name__ == "__main__":
    for name, routing in {"dynamic": None, "cosine": cosine_routing}.items():
        print(f"{name}: {score(routing)}")

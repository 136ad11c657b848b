"""What `test_jax.py` does under both back ends. As a program, it takes the folders THEIRS OURS."""

import dataclasses
import json
import shutil
import sys
from pathlib import Path
from unittest import mock

import keras
import numpy as np

import bcaps
import cvl
from common import backend
from common.config import Execution
from common.runs import record
from common.training import loop
from experiments import run
from tests.helpers import TINY_BCAPS, TINY_CVL, untimed

SMALL = {"dataset": "digits", "train_size": 32, "test_size": 16, "epochs": 2, "batch_size": 16}
IMAGES = np.random.default_rng(0).random((8, 8, 8, 1), np.float32)
# These draw no random number within a step, so the two back ends must agree on them.
CONFIGS = {
    "cvl": cvl.CVLConfig(**SMALL, **TINY_CVL, cv_set="fixed"),
    "bcaps": bcaps.BCapsConfig(**SMALL, **TINY_BCAPS, sampling="none"),
}
QUICK = Execution(pages=False, threads=1)


def with_keras():
    """Returns the losses of `fit` and `evaluate`, with a decoder that has state and penalties."""
    layers = keras.layers
    first, last = (keras.initializers.Constant(value) for value in np.float32([0.3, -0.1]))
    decoder = [
        layers.Dense(3, kernel_initializer=first, kernel_regularizer="l2"),
        layers.ActivityRegularization(l2=1.0),
        layers.BatchNormalization(momentum=0.5),
        layers.Dense(64, "sigmoid", kernel_initializer=last),
    ]
    config = dataclasses.replace(CONFIGS["bcaps"], encoder="dense", batch_norm="none")
    model = bcaps.BCaps(config, (8, 8, 1), decoder=keras.Sequential(decoder))
    for weight in model.encoder.weights:
        weight.assign(np.random.default_rng(0).normal(0, 0.2, weight.shape))
    model.compile(keras.optimizers.SGD(0.01))
    history = model.fit(IMAGES, batch_size=4, epochs=2, shuffle=False, verbose=0).history
    return {"fit": history, "evaluate": model.evaluate(IMAGES, verbose=0)}


def trained(config, folder):
    """Finishes a run, and leaves a copy of its first epoch beside it."""
    store = loop._store

    def keeping_the_first(checkpoint, whole):
        store(checkpoint, whole)
        if len(checkpoint.history) == 1:
            shutil.copytree(folder, f"{folder}-stopped")

    with mock.patch.object(loop, "_store", keeping_the_first):
        return run.run(config, QUICK, folder)


def resumes_exactly(folder):
    """Tells whether a run that draws random numbers ends alike after a stop."""
    config = cvl.CVLConfig(**SMALL, **TINY_CVL)
    whole = trained(config, folder / "random")
    resumed = run.run(config, QUICK, folder / "random-stopped")
    return list(map(untimed, whole.history)) == list(map(untimed, resumed.history))


def of_two_seeds():
    """Returns the program that draws random numbers under each seed, and its first number."""
    import jax

    def drawing(seed):
        uniform = backend.current().random_source(seed)
        return jax.jit(lambda step: uniform((), 0, step))

    return [(draw.lower(0).as_text(), float(draw(0))) for draw in map(drawing, (1, 2))]


def outputs(folder):
    """Returns what the models in the folder give for the images."""
    packages = {"cvl": cvl, "bcaps": bcaps}
    return {name: packages[name].load(folder / name).transform(IMAGES).tolist() for name in CONFIGS}


if __name__ == "__main__":
    theirs, ours = map(Path, sys.argv[1:])
    for name, config in CONFIGS.items():  # The other back end has trained the first epoch.
        shutil.copytree(theirs / f"{name}-stopped", ours / name)
        run.run(config, QUICK, ours / name)
    found = {
        "history": {name: record.read_history(ours / name) for name in CONFIGS},
        "keras": with_keras(),
        "resumes": resumes_exactly(ours),
        "two seeds": of_two_seeds(),
        "our outputs": outputs(ours),
        "their outputs": outputs(theirs),
    }
    print(json.dumps(found))

"""Times Keras's `fit` on one layer. A process has only one back end, so each side gets its own."""

import concurrent.futures
import contextlib
import importlib.util
import multiprocessing
import os
import time
from typing import Any

import numpy as np

from common.backend import devices
from experiments.benchmark.output import Row
from experiments.benchmark.timing import Measure

BATCH = 128
CASES = (("dynamic", 128), ("dynamic", 1152), ("em", 128), ("variational", 1152))
CHILDREN_IN_AN_EPOCH = 4000  # An epoch has so many steps that their layers have these together.
BASELINE = "TensorFlow with XLA"
# Each side's back end, and its `jit_compile`.
SIDES = {
    BASELINE: ("tensorflow", True),
    "as compile leaves it": ("tensorflow", "auto"),
    "on JAX": ("jax", "auto"),
}

_built: list[Any] = []  # In a side's process, it holds the model and its data.


def _start(backend: str, threads: int) -> None:
    os.environ["KERAS_BACKEND"] = backend
    devices.configure(threads)


def _build(routing: str, children: int, jit_compile: Any) -> None:
    import keras

    from common.layers import DigitCaps, Length, margin_loss

    layers = [keras.Input((children, 8)), DigitCaps(10, 16, routing=routing), Length()]
    model, random = keras.Sequential(layers), np.random.default_rng(0)
    model.compile("adam", margin_loss, jit_compile=jit_compile)
    count = BATCH * (CHILDREN_IN_AN_EPOCH // children)
    inputs = 0.3 * random.standard_normal((count, children, 8), np.float32)
    _built[:] = model, inputs, random.integers(10, size=count)
    _step_milliseconds()  # This compiles.


def _step_milliseconds() -> float:
    """Returns the mean time of a step in a second epoch, which leaves out the start of `fit`."""
    import keras

    (model, inputs, labels), ends = _built, []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(inputs, labels, BATCH, epochs=2, verbose=0, callbacks=[clock])
    return 1000 * (ends[1] - ends[0]) * BATCH / len(inputs)


def rows(options: Any) -> list[Row]:
    result, spawn = [], multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        pools = {
            side: stack.enter_context(
                concurrent.futures.ProcessPoolExecutor(1, spawn, _start, (backend, options.threads))
            )
            for side, (backend, _) in SIDES.items()
            if importlib.util.find_spec(backend)
        }
        for case in CASES:
            for job in [pool.submit(_build, *case, SIDES[side][1]) for side, pool in pools.items()]:
                job.result()
            turns = [
                [pool.submit(_step_milliseconds).result() for pool in pools.values()]
                for _ in range(options.rounds)
            ]
            times = dict(zip(pools, map(Measure.of, np.transpose(turns)), strict=True))
            title, baseline = "A step of fit, {1} children, {0}".format(*case), times.pop(BASELINE)
            result += [Row(f"{title}, {side}", times[side], BASELINE, baseline) for side in times]
    return result

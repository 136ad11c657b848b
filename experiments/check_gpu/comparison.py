"""Runs one case on the CPU and on another device, from the same weights and inputs."""

import time
from typing import NamedTuple

import keras
import numpy as np

from common import backend
from common.errors import UserError
from experiments.check_gpu.cases import Case

BATCH = 32
TOLERANCE = 0.01  # Recent GPUs round the factors of a product to 11 bits.
PROBE_RATE = 1000.0  # A step this large keeps the gradient's digits when it is added to a weight.
HEADER = (
    "| Case | Error of the values | Of the gradients | Loss after training, as a share | "
    "Step on the CPU (ms) | On the device (ms) | Verdict |\n|---|--:|--:|--:|--:|--:|---|"
)


class Trial(NamedTuple):
    values: np.ndarray
    gradients: np.ndarray
    losses: list[float]
    step_ms: float


class Result(NamedTuple):
    value_error: float
    gradient_error: float
    loss_share: float
    cpu_ms: float
    device_ms: float

    @property
    def passes(self) -> bool:
        agrees = self.value_error < TOLERANCE and self.gradient_error < TOLERANCE
        return agrees and self.loss_share < 1

    def row(self, name: str) -> str:
        numbers = "{:.0e} | {:.0e} | {:.2f} | {:.2f} | {:.2f}".format(*self)
        return f"| {name} | {numbers} | {'passes' if self.passes else 'FAILS'} |"


def prepare(device: str) -> None:
    """Refuses a device that is not there."""
    library = backend.current()
    if device.startswith("cpu"):
        library.split_cpu(2)
    if device not in (present := library.device_names()):
        reason = library.why_no_gpu()
        raise UserError(f"there is no {device}, only {', '.join(present)}. {reason}".strip())


def _flat(arrays: object) -> np.ndarray:
    return np.concatenate([np.ravel(each) for each in keras.tree.flatten(arrays)])


def _trial(case: Case, device: str, weights: list[np.ndarray], steps: int) -> Trial:
    random = np.random.default_rng(0)
    inputs = random.random((BATCH, *case.shape), np.float32)
    inputs = inputs**4 if case.has_own_loss else inputs - 0.5  # Dark images leave much to learn.
    with keras.device(device):
        model = case.build()

        def start(optimizer: keras.Optimizer) -> None:
            model.compile(optimizer, None if case.has_own_loss else "mse", jit_compile=True)
            model.set_weights(weights)

        def step() -> float:
            model.reset_metrics()
            return float(model.train_on_batch(inputs, targets, return_dict=True)["loss"])

        start(keras.optimizers.SGD(PROBE_RATE))
        values = model.predict_on_batch(inputs)
        targets = None if case.has_own_loss else np.full_like(values, 0.1)
        before = _flat([weight.numpy() for weight in model.trainable_weights])
        step()
        gradients = before - _flat([weight.numpy() for weight in model.trainable_weights])
        start(keras.optimizers.Adam())
        losses, ends = [step()], [time.perf_counter()]
        for _ in range(steps):
            losses.append(step())
            ends.append(time.perf_counter())
    return Trial(_flat(values), gradients, losses, 1000 * float(np.median(np.diff(ends))))


def compare(case: Case, device: str, steps: int) -> Result:
    keras.utils.set_random_seed(0)
    weights = case.build().get_weights()
    cpu, other = (_trial(case, name, weights, steps) for name in ("cpu:0", device))

    def error(actual: np.ndarray, expected: np.ndarray) -> float:
        return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))

    errors = error(other.values, cpu.values), error(other.gradients, cpu.gradients)
    return Result(*errors, other.losses[-1] / other.losses[0], cpu.step_ms, other.step_ms)

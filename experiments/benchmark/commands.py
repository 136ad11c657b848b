"""Timings of the command line, as a user meets it."""

import concurrent.futures
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common import data
from common.backend import devices
from common.errors import UserError
from common.runs.record import Record
from cvl import CVLConfig
from experiments import run
from experiments.benchmark import timing
from experiments.runner import processes

EPOCHS = 11  # The first compiles. The other ten hold one with histograms and pictures.


class Training(NamedTuple):
    epochs: np.ndarray  # Seconds from each epoch's line in the log to the next.
    steps: np.ndarray  # Seconds of those epochs that their steps took.
    peak_mb: float
    images: int
    seconds: float  # Of the whole command.


def _command(model: str, *flags: str) -> list[str]:
    return [sys.executable, "-m", f"experiments.train_{model}", *flags]


def train(model: str, flags: list[str]) -> Training:
    with tempfile.TemporaryDirectory() as out:
        command, start = _command(model, *flags, f"--out={out}"), time.perf_counter()
        with (
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process,
            concurrent.futures.ThreadPoolExecutor() as pool,
        ):
            peak = pool.submit(timing.peak_mb, process.pid, lambda: process.poll() is None)
            lines = [(time.perf_counter(), line.decode()) for line in process.stderr or ()]
        if process.returncode:
            raise UserError(f"{' '.join(command)} failed: {lines[-1][1].strip()}")
        seconds, record = time.perf_counter() - start, Record.read(Path(out))
    ends = [moment for moment, line in lines if " Epoch " in line][:EPOCHS]
    steps = record.curve("step_seconds")[1:EPOCHS]
    return Training(np.diff(ends), steps, peak.result(), record.provenance["train_images"], seconds)


def _start(dataset: str, data_dir: str | None, threads: int, seed: int, compiled: str) -> dict:
    ends = {"": time.perf_counter()}
    devices.configure(threads)
    devices.share_compilations(compiled)
    from common.training.run import task_of

    config = CVLConfig(dataset=dataset, seed=seed)
    images = data.load(config, data_dir)
    ends["reading the images"] = time.perf_counter()
    task = task_of(run.method_of(config), config, images, xla=True)
    task.model.optimizer.build(task.model.trainable_weights)
    ends["building the model"] = time.perf_counter()
    sources = next(task.examples(0))["sources"][: config.batch_size]
    task.stepper({"sources": sources})
    ends["tracing and compiling"] = time.perf_counter()
    return dict(zip(list(ends)[1:], np.diff(list(ends.values())), strict=True))


def start(*arguments: Any) -> dict[str, float]:
    """Returns the seconds of each stage up to a first step, in a process like a study's job."""
    return processes.call(_start, *arguments)

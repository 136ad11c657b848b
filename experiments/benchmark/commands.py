"""Timings of the command line, as a user meets it."""

import concurrent.futures
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common.errors import UserError
from common.runs.record import Record
from experiments.benchmark import timing

EPOCHS = 11  # The first compiles. The other ten hold one with histograms and pictures.


class Training(NamedTuple):
    epochs: np.ndarray  # Seconds from each epoch's line in the log to the next.
    steps: np.ndarray  # Seconds of those epochs that their steps took.
    peak_mb: float
    images: int


def _command(model: str, *flags: str) -> list[str]:
    return [sys.executable, "-m", f"experiments.train_{model}", *flags]


def answer(flag: str) -> None:
    subprocess.run(_command("cvl", flag), capture_output=True, check=False)


def train(model: str, flags: list[str]) -> Training:
    with tempfile.TemporaryDirectory() as out:
        command = _command(model, *flags, f"--epochs={EPOCHS + 1}", f"--out={out}")
        with (
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process,
            concurrent.futures.ThreadPoolExecutor() as pool,
        ):
            peak = pool.submit(timing.peak_mb, process.pid, lambda: process.poll() is None)
            lines = [(time.perf_counter(), line.decode()) for line in process.stderr or ()]
        if process.returncode:
            raise UserError(f"{' '.join(command)} failed: {lines[-1][1].strip()}")
        record = Record.read(Path(out))
    ends = [moment for moment, line in lines if " Epoch " in line][:EPOCHS]
    steps = record.curve("step_seconds")[1:EPOCHS]
    return Training(np.diff(ends), steps, peak.result(), record.provenance["train_images"])

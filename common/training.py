"""The one function that fits or resumes a model."""

import concurrent.futures
import logging
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from common import records, steps
from common.boards import Board
from common.checkpoints import Checkpoint
from common.errors import UserError
from common.records import History
from common.runs import RunFolder
from common.task import Task

log = logging.getLogger(__name__)


class Diverged(UserError):
    """Training met a value that is not finite."""


def _variables(task: Task) -> list:
    return [*task.model.weights, *task.model.optimizer.variables]


def _train_epoch(task: Task, stepper: Callable, history: History) -> dict[str, float]:
    epoch, rate = len(history), task.learning_rate(history)
    task.model.optimizer.learning_rate.assign(rate)
    task.model.reset_metrics()
    stepping = 0.0
    for chunk in task.examples(epoch):
        start = time.perf_counter()
        stepper(chunk)
        stepping += time.perf_counter() - start
    losses = task.model.running.to_floats()
    return {"epoch": epoch + 1, **losses, "learning_rate": rate, "step_seconds": round(stepping, 3)}


def _finite_values(task: Task, row: dict[str, float]) -> list[np.ndarray]:
    """Returns the variables' values, unless one of them or of the losses is not finite."""
    variables = _variables(task)
    values = [variable.numpy() for variable in variables]
    names = [name for name, value in row.items() if not math.isfinite(value)]
    names = [name for name in names if name != "loss"] or names
    stored = zip(variables, values, strict=True)
    names = names or [v.path for v, value in stored if not np.isfinite(value).all()][:1]
    if names:
        kept = (
            f"epoch {row['epoch'] - 1} is the last good one" if row["epoch"] > 1 else "none is good"
        )
        raise Diverged(
            f"{', '.join(names)} became non-finite in epoch {row['epoch']}; {kept}. "
            "Try a lower learning_rate"
        )
    return values


def _store(checkpoint: Checkpoint, folder: RunFolder) -> None:
    checkpoint.write(folder.checkpoint)
    records.write_history(folder.path, checkpoint.history)


def _log_epoch(row: dict[str, float], epochs: int) -> None:
    shown = (name for name in row if name == "loss" or name.startswith("test_"))
    summary = ", ".join(f"{name} {row[name]:.4f}" for name in shown)
    log.info("Epoch %d/%d, %.1f s: %s", row["epoch"], epochs, row["seconds"], summary)


def fit(
    task: Task,
    folder: RunFolder | None = None,
    provenance: dict[str, Any] | None = None,
    resume: Checkpoint | None = None,
) -> History:
    """Trains to the config's last epoch, from `resume` if given.

    With a folder, which the caller has claimed, each epoch leaves a checkpoint that holds
    `provenance`, a row of history.csv, and summaries for TensorBoard.
    """
    epochs = task.config.epochs
    with task.model.distribute_strategy.scope():
        task.model.optimizer.build(task.model.trainable_weights)
    history = list(resume.history) if resume else []
    if resume:
        log.info("Resuming after epoch %d", len(history))
        variables = _variables(task)
        for variable, value in zip(variables, resume.variables[: len(variables)], strict=True):
            variable.assign(value)
        task.state = resume.variables[len(variables) :]
    if folder:
        records.write_history(folder.path, history)  # A kill can leave it an epoch behind.
    stepper = steps.stepper(task.model, task.xla)
    board = Board(folder.tensorboard, task) if folder else None

    # The disk is waited for on another thread, while the next epoch trains.
    with concurrent.futures.ThreadPoolExecutor(1) as disk:
        stored = disk.submit(lambda: None)
        while len(history) < epochs:
            start = time.perf_counter()
            row = _train_epoch(task, stepper, history)
            values = [*_finite_values(task, row), *task.state]
            scores = task.monitor()
            history = [
                *history,
                {**row, **scores, "seconds": round(time.perf_counter() - start, 3)},
            ]
            if folder and board:
                board.log_epoch(history[-1])
                stored.result()
                stored = disk.submit(_store, Checkpoint(values, history, provenance or {}), folder)
            _log_epoch(history[-1], epochs)
        stored.result()
    if board:
        board.close(history[-1])
    return history

"""The one function that fits or resumes a model."""

import collections
import concurrent.futures
import logging
import math
import re
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from common import files
from common.backend import replicas
from common.errors import UserError
from common.runs import record
from common.runs.checkpoint import Checkpoint
from common.runs.folder import RunFolder
from common.runs.record import History
from common.training.board import Board
from common.training.task import ImageTask, Task
from common.training.watching import Watchers

log = logging.getLogger(__name__)


class Diverged(UserError):
    """Training met a value that is not finite."""


def _variables(model: Any) -> dict[str, Any]:
    """Returns the variables of the model and the optimizer, under names that never change.

    Keras numbers unnamed layers by how many the process has made, so those numbers are removed.
    """
    logged = {id(variable) for variable in model.running.variables}
    named, seen = {}, collections.Counter[str]()
    owners = {"model": [*model.weights, *model.variables], "optimizer": model.optimizer.variables}
    for owner, variables in owners.items():
        for variable in {id(v): v for v in variables if id(v) not in logged}.values():
            name = owner + "/" + re.sub(r"_\d+(?![^_/])", "", variable.path)
            seen[name] += 1
            named[name if seen[name] == 1 else f"{name}#{seen[name]}"] = variable
    return named


def _train_epoch(task: Task, history: History, watchers: Watchers) -> dict[str, float]:
    epoch = len(history)
    rate = watchers.begin_epoch(epoch, task.learning_rate(history))
    task.model.reset_metrics()
    stepping = 0.0
    for examples in watchers.portions(task.examples(epoch)):
        start = time.perf_counter()
        task.stepper(examples)
        stepping += time.perf_counter() - start
    losses = task.model.running.to_floats()
    return {"epoch": epoch + 1, **losses, "learning_rate": rate, "step_seconds": round(stepping, 3)}


def _finite_values(variables: dict[str, Any], row: dict[str, float]) -> dict[str, np.ndarray]:
    """Returns the variables' values, unless one of them or of the losses is not finite."""
    values = {name: variable.numpy() for name, variable in variables.items()}
    names = [name for name, value in row.items() if not math.isfinite(value)]
    names = [name for name in names if name != "loss"] or names
    names = names or [name for name, value in values.items() if not np.isfinite(value).all()][:1]
    if names:
        problem = f"{', '.join(names)} became non-finite in epoch {row['epoch']}"
        kept = f", in another folder: this one keeps epoch {row['epoch'] - 1}"
        raise Diverged(f"{problem}. Try a lower learning_rate{kept if row['epoch'] > 1 else ''}")
    return values


def _store(checkpoint: Checkpoint, folder: RunFolder) -> None:
    checkpoint.write(folder.checkpoint)
    record.write_history(folder.path, checkpoint.history)


def _log_epoch(row: dict[str, float], epochs: int) -> None:
    shown = (name for name in row if name == "loss" or name.startswith("test_"))
    summary = ", ".join(f"{name} {row[name]:.4f}" for name in shown)
    log.info("Epoch %d/%d, %.1f s: %s", row["epoch"], epochs, row["seconds"], summary)


def fit(
    task: Task,
    provenance: dict[str, Any] | None = None,
    resume: Checkpoint | None = None,
    callbacks: Sequence = (),
) -> History:
    """Trains for the config's epochs, starting after the checkpoint `resume` if one is given.

    If the task has a folder, which the caller has claimed, each epoch leaves a checkpoint that
    holds `provenance`, a row of history.csv, and summaries for TensorBoard. Keras `callbacks`
    get each row of the history as their logs.
    """
    epochs, folder = task.config.epochs, task.folder if isinstance(task, ImageTask) else None
    with replicas.scope_of(task.model):
        task.model.optimizer.build(task.model.trainable_weights)
    variables, history = _variables(task.model), list(resume.history) if resume else []
    if resume:
        log.info("Resuming after epoch %d", len(history))
        for name, value in resume.values({k: tuple(v.shape) for k, v in variables.items()}).items():
            variables[name].assign(value)
    if folder:
        record.write_history(folder.path, history)  # A kill can leave it an epoch behind.
    board = None
    if folder and isinstance(task, ImageTask):
        with files.writing(folder.tensorboard):
            board = Board(folder.tensorboard, task)
    watchers = Watchers(callbacks, task.model, epochs, len(history))
    watchers.on_train_begin()

    # Another thread writes the checkpoint while the next epoch trains.
    with concurrent.futures.ThreadPoolExecutor(1) as disk:
        stored = disk.submit(lambda: None)
        while len(history) < epochs and not task.model.stop_training:
            start = time.perf_counter()
            row = _train_epoch(task, history, watchers)
            values = _finite_values(variables, row)
            scores = task.monitor()
            history = [
                *history,
                {**row, **scores, "seconds": round(time.perf_counter() - start, 3)},
            ]
            if folder and board:
                with files.writing(folder.tensorboard):
                    board.log_epoch(history[-1])
                stored.result()
                stored = disk.submit(_store, Checkpoint(values, history, provenance or {}), folder)
            _log_epoch(history[-1], epochs)
            watchers.on_epoch_end(len(history) - 1, dict(history[-1]))
        stored.result()
    watchers.on_train_end(dict(history[-1]))
    if watchers.has_users_own:
        task.forget_results()
    task.finish()
    if folder and board:
        with files.writing(folder.tensorboard):
            board.close(history[-1])
    return history

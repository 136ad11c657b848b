"""Lets a user watch an estimator's training, with a progress bar and with Keras's callbacks."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import keras
from tqdm import tqdm

from common.backend import batches


class ProgressBar(keras.callbacks.Callback):
    """Shows the epochs, and the last one's loss, on one line."""

    def on_train_begin(self, logs: Any = None) -> None:
        epochs, done = self.params["epochs"], self.params["initial_epoch"]
        self._bar = tqdm(total=epochs, initial=done, unit="epoch", file=sys.stdout, ncols=80)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._bar.set_postfix(loss=f"{logs['loss']:.4f}", refresh=False)
        self._bar.update()

    def on_train_end(self, logs: Any = None) -> None:
        self._bar.close()


class Watchers(keras.callbacks.CallbackList):
    """The callbacks of one training. As in Keras's `fit`, they may stop it or change its rate."""

    def __init__(self, callbacks: Sequence, model: Any, epochs: int, initial_epoch: int) -> None:
        settings = {"epochs": epochs, "initial_epoch": initial_epoch, "steps": None, "verbose": 0}
        super().__init__(list(callbacks), model=model, **settings)
        self.has_users_own = not all(isinstance(each, ProgressBar) for each in callbacks)
        self._scheduled, self._factor = 0.0, 1.0
        model.stop_training = False

    def begin_epoch(self, epoch: int, scheduled: float) -> float:
        """Sets the epoch's learning rate, and returns it. A callback's change of it carries on."""
        self._note_the_rate()
        self._scheduled = scheduled
        self.model.optimizer.learning_rate.assign(scheduled * self._factor)
        self._assigned = float(self.model.optimizer.learning_rate.numpy())
        self.on_epoch_begin(epoch)
        self._note_the_rate()
        return scheduled * self._factor

    def _note_the_rate(self) -> None:
        rate = float(self.model.optimizer.learning_rate.numpy())
        if self._scheduled and rate != self._assigned:
            self._assigned, self._factor = rate, rate / self._scheduled

    def portions(self, chunks: Iterator[Any]) -> Iterator[Any]:
        """Yields the examples to train on: whole chunks, or single batches if a callback looks."""
        if not self.has_users_own:
            yield from chunks
            return
        size = self.model.config.batch_size
        for index, batch in enumerate(x for chunk in chunks for x in batches.each(chunk, size)):
            self.on_train_batch_begin(index)
            yield batch
            self.on_train_batch_end(index, self.model.running.to_floats())
            if self.model.stop_training:
                return

"""The learning rate of each epoch (Section IV-B)."""

import math

from cvl.config import PaperConfig


def plateau_rate(config: PaperConfig, losses: list[float]) -> float:
    """Returns the rate after epochs with these mean losses, by `ReduceLROnPlateau`'s rule.

    Replaying the losses leaves no state to store for a resumed run.
    """
    rate, best, waited = config.learning_rate, math.inf, 0
    for loss in losses if config.plateau else ():
        if loss < best - config.plateau_min_delta:
            best, waited = loss, 0
        elif (waited := waited + 1) >= config.plateau_patience:
            rate, waited = rate * config.plateau_factor, 0
    return rate


def cosine_rate(config: PaperConfig, epochs_done: int) -> float:
    """Ours: returns a rate that falls along half a cosine from the config's rate to zero."""
    return config.learning_rate * (1 + math.cos(math.pi * epochs_done / config.epochs)) / 2

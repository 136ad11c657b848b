"""The learning rate of Section IV-B."""

import math
from collections.abc import Sequence

from cvl.config import CVLConfig


def learning_rate(config: CVLConfig, losses: Sequence[float]) -> float:
    """The rate after epochs with these mean training losses, by `ReduceLROnPlateau`'s rule.

    Replaying the losses leaves no state to store for a resumed run.
    """
    rate, best, waited = config.learning_rate, math.inf, 0
    for loss in losses if config.plateau else ():
        if loss < best - config.plateau_min_delta:
            best, waited = loss, 0
        elif (waited := waited + 1) >= config.plateau_patience:
            rate, waited = rate * config.plateau_factor, 0
    return rate

"""A run of the study of robustness: it trains as any other, and is then attacked."""

from typing import Any

import numpy as np

from bcaps.evaluation import robustness
from bcaps.generation.training import GenerativeTask
from common.config import STRENGTHS

ATTACKED = 1000  # The first so many test images.


class AttackedTask(GenerativeTask):
    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        metrics, arrays = super().evaluate()
        test = self.data.test.take(slice(ATTACKED))
        rows = robustness.curves(self.model, test, STRENGTHS, random_start=False)
        return metrics | {"robustness": rows}, arrays

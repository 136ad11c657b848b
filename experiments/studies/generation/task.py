"""A run of this study: it trains as any other, and is scored by the images that it draws."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from bcaps.generation.model import sample_z
from bcaps.generation.training import GenerativeTask
from common.data.images import to_bytes, to_unit
from common.training.steps import Batched
from experiments.studies.generation import classifier, measures

COMPARED = 5000  # This many test images are compared with as many samples.
SHOWN = 20  # Of each kind of sample, the first so many are recorded.


class ScoredTask(GenerativeTask):
    def __init__(self, *arguments: Any, classifier: Path) -> None:
        super().__init__(*arguments)
        self._classifier = classifier

    def evaluate(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Adds the scores of the samples.

        Each source gives as many images as it is compared with.
        """
        test, density = self.data.test.take(slice(COMPARED)), self.model.required_density()
        judge, decode = classifier.read(self._classifier), Batched(self.model.decode, 256)
        random = np.random.RandomState(self.random(3).integers(2**32))
        z = {
            "density": sample_z(density, len(test), random),
            "prior": random.standard_normal((len(test), self.config.latent_dim)),
        }
        samples = {name: decode(each.astype(np.float32)) for name, each in z.items()}
        real, probabilities = judge(to_unit(test.pixels))
        metrics, arrays = super().evaluate()
        del arrays["originals"]  # So the record holds no image of the data.
        metrics |= {
            "compared_images": len(test),
            "components": len(density.weights),
            "classifier_accuracy": float(np.mean(probabilities.argmax(axis=1) == test.labels)),
            "classifier_hash": hashlib.sha256(self._classifier.read_bytes()).hexdigest(),
        }
        trained_on = to_unit(self.data.train.pixels[: len(test)])  # The mark for a perfect model.
        for source, images in (samples | {"real": trained_on}).items():
            scores = measures.compare(real, judge(images)[0])
            metrics |= {f"{name}_{source}": value for name, value in scores.items()}
        return metrics, arrays | {
            f"samples_{name}": to_bytes(x[:SHOWN]) for name, x in samples.items()
        }

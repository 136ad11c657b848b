"""Bundles the parts that a run needs. Each paper and preset defines one `Method`."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from common import files
from common.config import TrainingConfig
from common.model import CapsuleModel
from common.runs import model_file


@dataclasses.dataclass(frozen=True)
class Method:
    config_type: type[TrainingConfig]
    model_type: type[CapsuleModel]
    task: Callable[..., Any]  # Makes the `ImageTask` from the model, data, XLA switch and folder.
    views: Callable[..., Any]  # Makes a run's `Views` from its record, model and data.
    model_fn: Callable | None = None  # The user's own function that builds the model.

    def build(self, config: TrainingConfig, image_shape: Sequence[int]) -> Any:
        """Returns an untrained model."""
        return self.model_type.for_run(config, image_shape, self.model_fn)

    def restore(self, description: Mapping[str, Any]) -> Any:
        """Returns the model that `get_config` described, without its weights."""
        return self.model_type.from_config(description, self.model_fn, self.config_type)

    def read(self, path: Path) -> Any:
        """Opens a `.keras` file. No code from the file runs, because Keras is in safe mode."""
        description = model_file.description(path, self.config_type.model)
        with files.reading(path):
            return model_file.load_weights(self.restore(description), path)

    def without_optimizer(self, model: CapsuleModel) -> Any:
        """Returns a copy of a trained model without the optimizer, which would triple its size."""
        copy = self.restore(model.get_config())
        copy.set_weights(model.get_weights())
        return copy

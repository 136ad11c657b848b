"""Chooses the model and the task for each preset. Importing it registers all models with Keras."""

from collections.abc import Mapping
from typing import Any

import keras

from common.method import Method
from cvl.evaluation import views
from cvl.guided.model import GuidedCVL
from cvl.guided.training import GuidedTask
from cvl.model import CVL
from cvl.photos.network import VectorCVL
from cvl.presets import CVLConfig
from cvl.training import CVLTask

__all__ = ["BY_PRESET", "CVL"]

BY_PRESET = {
    "paper": Method(CVLConfig, CVL, CVLTask, views.of_run),
    "guided": Method(CVLConfig, GuidedCVL, GuidedTask, views.of_run),
}


@keras.saving.register_keras_serializable("variational_capsules", "CVL")
class _AnyPreset:
    """Lets `keras.models.load_model` open the files that store every preset under one name."""

    def get_config(self) -> None:
        """Keras registers only classes that have this method. Nothing is saved as this class."""

    @staticmethod
    def from_config(description: Mapping[str, Any]) -> CVL:
        preset = description["config"].get("preset", "paper")
        if preset == "vectors":
            return VectorCVL.from_config(description)
        return BY_PRESET[preset].restore(description)

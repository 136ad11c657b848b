"""Chooses the model and the task for each preset. Importing it registers all models with Keras."""

from collections.abc import Mapping
from typing import Any

import keras

from common.method import Method
from cvl import photos
from cvl.evaluation import views
from cvl.guided.model import GuidedCVL
from cvl.guided.training import GuidedTask
from cvl.model import CVL
from cvl.presets import CVLConfig
from cvl.templates import views as template_views
from cvl.templates.model import TemplateCVL
from cvl.templates.training import TemplateTask
from cvl.training import CVLTask
from cvl.vectors.config import VectorConfig
from cvl.vectors.network import VectorCVL, VectorTask

__all__ = ["BY_PRESET", "CVL", "ON_VECTORS"]

BY_PRESET = {
    "paper": Method(CVLConfig, CVL, CVLTask, views.of_run),
    "guided": Method(CVLConfig, GuidedCVL, GuidedTask, views.of_run),
    "templates": Method(CVLConfig, TemplateCVL, TemplateTask, template_views.of_run),
}
ON_VECTORS = Method(VectorConfig, VectorCVL, VectorTask, views=lambda *_: None)  # It has no pages.


@keras.saving.register_keras_serializable("variational_capsules", "CVL")
@keras.saving.register_keras_serializable("variational_capsules", "VectorCVL")
@keras.saving.register_keras_serializable("variational_capsules", "PrototypeVote")
class _AnyPreset:
    """Lets `keras.models.load_model` open groupings, and files with one name for every preset."""

    def get_config(self) -> None:
        """Keras registers only classes that have this method. Nothing is saved as this class."""

    @staticmethod
    def from_config(description: Mapping[str, Any]) -> CVL:
        if photos.is_grouping(description):
            return photos.model_of(description)
        return BY_PRESET[description["config"].get("preset", "paper")].restore(description)

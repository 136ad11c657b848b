"""The model of a grouping by the method paper."""

from collections.abc import Mapping
from typing import Any

import keras

from cvl.vectors.network import VectorCVL
from grouping.config import GroupingConfig
from grouping.models.preparation import Preparation


@keras.saving.register_keras_serializable("variational_capsules", "VectorCVL")
class GroupingCVL(VectorCVL):
    """CVL on vectors, which also stores how the grouping reads its input."""

    config_type = GroupingConfig

    def set_fitted_state(self, state: Mapping[str, Any]) -> None:
        self.preparation = Preparation.from_json(state)

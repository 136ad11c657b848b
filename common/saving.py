"""Trained models as `.keras` files."""

from pathlib import Path
from typing import Any

import keras

from common import files, stored_models
from common.errors import UserError
from common.model import CapsuleModel


def bare(model: CapsuleModel) -> CapsuleModel:
    """A copy without the optimizer, which would triple its size."""
    copy = type(model).from_config(model.get_config())
    copy.set_weights(model.get_weights())
    return copy


def save_model(model: CapsuleModel, path: Path) -> None:
    with files.replacing(path) as partial:
        bare(model).save(partial)


def load_model(path: Path, kind: type[CapsuleModel]) -> Any:
    """Loads a `.keras` file in Keras's safe mode, which runs no code from it."""
    if (name := stored_models.class_name(path)) != kind.__name__:
        raise UserError(f"{path} holds a {name} model, not {kind.__name__}")
    with files.reading(path):
        return keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)

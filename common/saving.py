"""Trained models as `.keras` files."""

from pathlib import Path
from typing import Any

import keras

from common import files
from common.errors import UserError
from common.model import CapsuleModel


def save_model(model: CapsuleModel, path: Path) -> None:
    """Saves the model without its optimizer, which would triple the file."""
    bare = type(model).from_config(model.get_config())
    bare.set_weights(model.get_weights())
    with files.replacing(path) as partial:
        bare.save(partial)


def load_model(path: Path, kind: type[CapsuleModel]) -> Any:
    """Loads a `.keras` file in Keras's safe mode, which runs no code from it."""
    with files.reading(path):
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
    if not isinstance(model, kind):
        raise UserError(f"{path} holds a {type(model).__name__} model, not {kind.__name__}")
    return model

"""A trained model as a `.keras` file. Finding one does not import TensorFlow."""

import json
import os
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from common import files
from common.config import TrainingConfig
from common.errors import UserError
from common.runs.folder import RunFolder

FORMAT_1_NAMES = {"variational_capsules>CVL": "cvl", "variational_capsules>BCaps": "bcaps"}


def shipped(package_folder: Path) -> dict[str, Path]:
    """The models that come with a package, by name."""
    return {path.parent.name: path for path in sorted(package_folder.glob("pretrained/*/*.keras"))}


def locate(run_or_name: str | os.PathLike, names: Mapping[str, Path]) -> Path:
    """A path that holds a model comes before a name."""
    path = Path(run_or_name).expanduser()
    run = RunFolder(path)
    if run.model.is_file():
        return run.model
    if path.suffix == ".keras" and path.is_file():
        return path
    if os.fspath(run_or_name) in names:
        return names[os.fspath(run_or_name)]
    if run.config.exists():
        raise UserError(f"{path} holds no model.keras, which a run writes after its last epoch")
    raise UserError(f"{path} is no run folder, no .keras file and none of: {', '.join(names)}")


def description(path: Path) -> dict[str, Any]:
    """What `get_config` gave, with the package's name as "model". It must be a model of ours."""
    with files.reading(path), zipfile.ZipFile(path) as archive:
        stored = json.loads(archive.read("config.json"))
        found = {"model": FORMAT_1_NAMES.get(stored["registered_name"])} | stored["config"]
    if found["model"] not in FORMAT_1_NAMES.values():
        raise UserError(f"{path} holds a Keras model that is neither CVL nor B-Caps")
    files.check_format(found.get("format"), path)
    return found


def write(model: Any, path: Path) -> None:
    with files.replacing(path) as partial:
        model.save(partial)


def read(path: Path, kind: type[TrainingConfig], model_fn: Callable | None = None) -> Any:
    """It runs no code from the file: Keras loads in safe mode, and `model_fn` is the caller's."""
    if (stored := description(path))["model"] != kind.model:
        raise UserError(f"{path} holds a {stored['model']} model, not {kind.model}")
    import keras

    model_type = kind.part("model")
    with files.reading(path):
        if not stored["config"].get("model_fn"):
            return keras.saving.load_model(path.resolve(), compile=False, safe_mode=True)
        model = model_type.from_config(stored, model_fn)
        model.load_weights(path.resolve())
        return model

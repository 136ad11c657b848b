"""Finds, describes and writes `.keras` files. Only reading the weights needs TensorFlow."""

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from common import files
from common.errors import UserError
from common.runs import migrate
from common.runs.folder import RunFolder


def shipped(package_folder: Path) -> dict[str, Path]:
    """Returns the models that come with a package, by name."""
    return {path.parent.name: path for path in sorted(package_folder.glob("pretrained/*/*.keras"))}


def locate(run_or_name: str | os.PathLike, names: Mapping[str, Path]) -> Path:
    """Returns the model file that a path or a name means. An existing path takes precedence."""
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
    raise UserError(
        f"{path} is not a run folder, a .keras file or a shipped model ({', '.join(names)})"
    )


def description(path: Path, model: str | None = None) -> dict[str, Any]:
    """Returns what the stored model's `get_config` gave. It must be a `model`, if one is named."""
    with files.reading(path), zipfile.ZipFile(path) as archive:
        saved = json.loads(archive.read("config.json"))
        stored = {"model": migrate.KERAS_NAMES.get(saved["registered_name"])} | saved["config"]
    if stored["model"] not in ("cvl", "bcaps"):
        raise UserError(f"{path} holds a Keras model that is neither CVL nor B-Caps")
    if model and stored["model"] != model:
        raise UserError(f"{path} holds a {stored['model']} model, not {model}")
    files.check_format(stored.get("format"), path)
    with files.reading(path):
        return migrate.migrate(stored)


def write(model: Any, path: Path) -> None:
    with files.replacing(path) as partial:
        model.save(partial)


def load_weights(model: Any, path: Path) -> Any:
    """Fills a model that was built from the file's description, and returns it."""
    with files.reading(path):
        model.load_weights(path.resolve())
    return model

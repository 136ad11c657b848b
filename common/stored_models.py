"""Finds a trained model by its run, its file or its name. It does not import TensorFlow."""

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

from common import files
from common.errors import UserError
from common.runs import RunFolder

PREFIX = "variational_capsules>"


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


def class_name(path: Path) -> str:
    """The class of the model in a file, which must be one of ours."""
    with files.reading(path), zipfile.ZipFile(path) as archive:
        name = str(json.loads(archive.read("config.json"))["registered_name"])
    if not name.startswith(PREFIX):
        raise UserError(f"{path} holds a Keras model that is neither CVL nor B-Caps")
    return name.removeprefix(PREFIX)

"""Which reader takes what `--dataset` names."""

import dataclasses
from pathlib import Path

from common.config import Config
from common.data.readers import arrays, built_in, folders, idx, pictures, tables
from common.data.stored import TEST, TRAIN, VALIDATION, Found
from common.errors import UserError

BUILT_IN = ("digits", "mnist", "fashion_mnist")  # Never paths: a study must get the real ones.
FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)


def path_of(name: str) -> Path | None:
    """The user's file or folder, if the name is one."""
    path = Path(name).expanduser()
    return path if name not in BUILT_IN and path.exists() else None


def _at_path(path: Path, config: Config, row_sizes: tuple[int, ...]) -> Found:
    suffix = path.suffix.lower()
    if path.is_dir():
        return (
            idx.find_folder(path)
            if idx.holds_any(path)
            else folders.find(path, config.skip_bad_files)
        )
    if suffix in pictures.SUFFIXES:
        return pictures.find([(str(path), path.name, TRAIN, "")])
    if suffix in tables.SUFFIXES:
        return tables.find(path, config, row_sizes)
    if suffix in (".npy", ".npz"):
        return (arrays.find_npy if suffix == ".npy" else arrays.find_npz)(path)
    if suffix == ".mat":
        from common.data.readers import matlab

        return matlab.find(path, config, row_sizes)
    if "idx" in path.name.lower() or "ubyte" in path.name:
        return idx.find_file(path)
    raise UserError(
        f"cannot read {path}: give a folder of pictures, or a .npy, .npz, .mat, .csv or .idx file"
    )


def _validation_as_test(found: Found) -> Found:
    """Where there is no test split, a validation split takes its place."""
    if {part.split for part in found.parts} & {TRAIN, TEST, VALIDATION} == {TRAIN, VALIDATION}:
        found.notes.append("The validation split serves as the test split")
        found.parts = [
            dataclasses.replace(part, split=TEST) if part.split == VALIDATION else part
            for part in found.parts
        ]
    return found


def _by_name(name: str, data_dir: Path | None) -> Found:
    if name == "digits":
        return built_in.digits()
    if name in built_in.CHANGES:
        return built_in.altered(_by_name("mnist", data_dir), name)
    if name.startswith((".", "/", "~")) or Path(name).suffix[1:].isalpha():
        raise UserError(f"{name} does not exist")
    if data_dir and idx.holds_any(data_dir / name):
        names = FASHION_CLASSES if name == "fashion_mnist" else ()
        return dataclasses.replace(idx.find_folder(data_dir / name), class_names=names)
    from common.data.readers import catalog

    return catalog.find(name, data_dir)


def find(config: Config, data_dir: str | None, row_sizes: tuple[int, ...] = ()) -> Found:
    """`row_sizes` are lengths of a flat row that a trained model takes, square or not."""
    name = config.dataset
    if path := path_of(name):
        found = _at_path(path, config, row_sizes)
        return _validation_as_test(found) if config.use_validation else found
    found = _by_name(name, Path(data_dir).expanduser() if data_dir else None)
    if Path(name).exists():
        found.notes.append(f"{name} is the public data set. For the path, write ./{name}")
    return found

"""Which reader takes what `--dataset` names."""

import dataclasses
from pathlib import Path

from common import backend
from common.config import Config, path_of
from common.data.readers import arrays, built_in, folders, idx, pictures, pixel_rows
from common.data.stored import TEST, TRAIN, VALIDATION, Input
from common.data.tables import names
from common.errors import UserError

FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)


def _at_path(path: Path, config: Config, row_sizes: tuple[int, ...]) -> Input:
    suffix = path.suffix.lower()
    if path.is_dir():
        return (
            idx.find_folder(path)
            if idx.holds_any(path)
            else folders.find(path, config.skip_bad_files)
        )
    if suffix in pictures.SUFFIXES:
        return pictures.find([(str(path), path.name, TRAIN, "")])
    if suffix in names.CSV_SUFFIXES:
        return pixel_rows.find(path, config, row_sizes)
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


def _validation_as_test(contents: Input) -> Input:
    """Makes a validation split the test split, if there is no test split."""
    if {part.split for part in contents.parts} & {TRAIN, TEST, VALIDATION} == {TRAIN, VALIDATION}:
        contents.notes.append("The validation split serves as the test split")
        contents.parts = [
            dataclasses.replace(part, split=TEST) if part.split == VALIDATION else part
            for part in contents.parts
        ]
    return contents


def _by_name(name: str, data_dir: Path | None) -> Input:
    if name == "digits":
        return built_in.digits()
    if name in built_in.CHANGES:
        return built_in.altered(_by_name("mnist", data_dir), name)
    if name.startswith((".", "/", "~")) or Path(name).suffix[1:].isalpha():
        raise UserError(f"{name} does not exist")
    if data_dir and idx.holds_any(data_dir / name):
        classes = FASHION_CLASSES if name == "fashion_mnist" else ()
        return dataclasses.replace(idx.find_folder(data_dir / name), class_names=classes)
    folder = (data_dir or Path("DIR")) / name
    advice = f"put the set's IDX files in {folder} and pass --data_dir (to make: DATA_DIR=)"
    backend.require_tensorflow(f"{name} is no file or folder, and reading it from TFDS", advice)
    from common.data.readers import catalog

    return catalog.find(name, data_dir)


def find(config: Config, data_dir: str | None, row_sizes: tuple[int, ...] = ()) -> Input:
    """Finds the images. `row_sizes` are the lengths of a flat row that a trained model takes."""
    name = config.dataset
    if path := path_of(name):
        contents = _at_path(path, config, row_sizes)
        return _validation_as_test(contents) if config.reader_does("use_validation") else contents
    contents = _by_name(name, Path(data_dir).expanduser() if data_dir else None)
    if Path(name).exists():
        contents.notes.append(f"{name} is the public data set. For the path, write ./{name}")
    return contents

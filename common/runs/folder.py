"""A run folder: its paths, and who may write to it."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from common import files
from common.config import Config
from common.errors import UserError
from common.runs import record
from common.runs.checkpoint import Checkpoint

AnyConfig = TypeVar("AnyConfig", bound=Config)


def _child(name: str) -> Any:
    return property(lambda folder: folder.path / name)


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    config = _child("config.json")
    checkpoint = _child("checkpoint.npz")
    model = _child("model.keras")
    result = _child(record.RESULT)
    tensorboard = _child("tensorboard")
    figures = _child("figures")
    gallery = _child("gallery.html")
    explorer = _child("explorer.html")

    @property
    def finished(self) -> bool:
        return self.result.exists()

    @property
    def begun(self) -> bool:
        """Whether it holds any training. Until then, it is bound to no config and no images."""
        return self.finished or self.checkpoint.exists()

    @property
    def lacks_views(self) -> bool:
        return self.finished and self.model.exists() and not self.explorer.exists()

    def epochs_done(self) -> int:
        return len(record.read_history(self.path)) if (self.path / record.HISTORY).exists() else 0

    def provenance(self) -> dict[str, Any]:
        """That of the record or the checkpoint. It is empty until the first epoch has ended."""
        if self.finished:
            with files.reading(self.result):
                return files.read_json(self.result)["provenance"]
        return Checkpoint.read(self.checkpoint).provenance if self.begun else {}

    def check_data(self, digest: str) -> None:
        """Refuses images other than those with which the run began."""
        if self.provenance().get("data_hash", digest) != digest:
            raise UserError(
                f"{self.path} began on other images, labels or features: restore them, "
                "or choose another folder"
            )

    def check(self, config: AnyConfig) -> AnyConfig:
        """Refuses a folder that holds anything but this run, and writes nothing.

        Returns the config to go on with: for a run that has begun, what its unset fields became.
        """
        source = self.config if self.config.exists() else self.result
        if not source.exists():
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                raise UserError(f"{self.path} is not empty and holds no run: choose another folder")
            return config
        stored = files.read_json(source)
        if stored.get("model") != config.model:
            raise UserError(f"{self.path} holds a {stored.get('model')} run: choose another folder")
        if not self.begun:
            return config
        with files.reading(source):
            theirs = type(config).from_dict(stored["config"]).to_dict()
        shape = self.provenance().get("image_shape")
        config = config.as_of(stored["format"]).resolved(shape).as_begun(stored["config"])
        differences = [
            f"{name} is {theirs[name]} there and {value} here"
            for name, value in config.to_dict().items()
            # Files are told apart by their hash, however their path is written.
            if theirs.get(name, value) != value and not (name in config.paths() and theirs[name])
        ]
        if differences:
            raise UserError(
                f"{self.path} holds another config ({'; '.join(differences)}): "
                "choose another folder"
            )
        return config

    @contextlib.contextmanager
    def claim(self, config: Config) -> Iterator[None]:
        """Holds the folder for this run, or refuses it untouched."""
        self.check(config)
        with files.locked(self.path):
            self.check(config)
            if not self.begun:
                shutil.rmtree(self.tensorboard, ignore_errors=True)
                files.write_json(self.config, {"model": config.model, "config": config.to_dict()})
            yield

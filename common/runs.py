"""A run folder: its paths, and who may write to it."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import files, records
from common.checkpoints import Checkpoint
from common.config import Config
from common.errors import UserError


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.json"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.npz"

    @property
    def model(self) -> Path:
        return self.path / "model.keras"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def figures(self) -> Path:
        return self.path / "figures"

    @property
    def gallery(self) -> Path:
        return self.path / "gallery.html"

    @property
    def explorer(self) -> Path:
        return self.path / "explorer.html"

    @property
    def finished(self) -> bool:
        return (self.path / records.RESULT).exists()

    def epochs_done(self) -> int:
        return len(records.read_history(self.path)) if (self.path / records.HISTORY).exists() else 0

    def provenance(self) -> dict[str, Any]:
        """That of the record or the checkpoint. It is empty until the first epoch has ended."""
        if self.finished:
            with files.reading(self.path / records.RESULT):
                return files.read_json(self.path / records.RESULT)["provenance"]
        return Checkpoint.read(self.checkpoint).provenance if self.checkpoint.exists() else {}

    def check_data(self, digest: str) -> None:
        """Refuses images other than those with which the run began."""
        if self.provenance().get("data_hash", digest) != digest:
            raise UserError(
                f"{self.path} began on other images, labels or features: restore them, "
                "or choose another folder"
            )

    def check(self, config: Config) -> None:
        """Refuses a folder that holds anything but this run. Writes nothing."""
        source = self.path / records.RESULT if self.finished else self.config
        if not source.exists():
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                raise UserError(f"{self.path} is not empty and holds no run: choose another folder")
            return
        stored = files.read_json(source)
        if stored.get("model") != config.model:
            raise UserError(f"{self.path} holds a {stored.get('model')} run: choose another folder")
        with files.reading(source):
            theirs = type(config).from_dict(stored["config"]).to_dict()
        differences = [
            f"{name} is {theirs[name]} there and {value} here"
            for name, value in config.to_dict().items()
            if name in theirs and theirs[name] != value
        ]
        if differences:
            raise UserError(
                f"{self.path} holds another config ({'; '.join(differences)}): "
                "choose another folder"
            )

    @contextlib.contextmanager
    def claim(self, config: Config) -> Iterator[None]:
        """Holds the folder for this run, or refuses it untouched."""
        self.check(config)
        with files.locked(self.path):
            self.check(config)
            if not self.config.exists():
                files.write_json(self.config, {"model": config.model, "config": config.to_dict()})
            yield

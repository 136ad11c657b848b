"""A run folder: its paths, and who may write to it."""

import contextlib
import dataclasses
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from common import files
from common.config import Config
from common.data.images import Dataset
from common.errors import UserError
from common.runs import migrate, provenance, record
from common.runs.checkpoint import Checkpoint
from common.runs.record import Record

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
        """Tells whether an epoch has ended. Until then, the folder accepts any run."""
        return self.finished or self.checkpoint.exists()

    @property
    def lacks_views(self) -> bool:
        return self.finished and self.model.exists() and not self.explorer.exists()

    def epochs_done(self) -> int:
        return len(record.read_history(self.path)) if (self.path / record.HISTORY).exists() else 0

    def provenance(self) -> dict[str, Any]:
        """Returns the provenance of the record or the checkpoint, or nothing before either."""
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

        Returns the config to continue with. A run that has begun keeps the defaults of its start.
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
            stored = migrate.migrate(stored)
            theirs = type(config).from_dict(stored["config"]).to_dict()
        shape = self.provenance().get("image_shape")
        config = config.filled(migrate.defaults_of_run(stored)).resolved(shape)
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

    def complete(
        self,
        config: Config,
        dataset: Dataset,
        execution: dict[str, Any],
        compute: Callable[[dict[str, Any]], Record],
    ) -> Record:
        """Holds the folder while `compute` turns the provenance into a record, and writes that."""
        start = time.perf_counter()
        self.check(config)
        self.check_data(dataset.digest)
        with self.claim(config):
            if self.finished:
                return Record.read(self.path)
            result = compute(provenance.describe(dataset, self.provenance()) | execution)
            seconds = result.provenance.get("seconds", 0) + time.perf_counter() - start
            result.provenance["seconds"] = round(seconds, 1)
            result.write(self.path)
        return result

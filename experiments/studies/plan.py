"""A study, and the runs that it comes to under a user's choices."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from common import files
from common.config import Config
from common.errors import ConfigError

# A user may replace these although a study varies them.
REPLACEABLE = {"dataset", "epochs", "tsne_images"}
TASK = {"dataset", "train_size", "num_clusters"}  # What makes a run the paper's own task.


class Pin(NamedTuple):
    """Another reading of a paper, which was chosen for the paper's own task alone."""

    name: str
    settings: Mapping[str, Any]


class Run(NamedTuple):
    """One run of a protocol. The label tells it from those with the same data set and seed."""

    label: str
    config: Config
    extra: bool = False  # Ours: the paper has no such run.
    pin: Pin | None = None


@dataclasses.dataclass(frozen=True)
class Study:
    name: str
    kinds: tuple[type[Config], ...]
    runs: tuple[Run, ...]  # The headline tables come first.
    quick: Mapping[str, Any]  # What the small version changes in every run.
    cost: Callable[[Any], float]  # Rough seconds of one core for a config. Only ratios matter.


@dataclasses.dataclass(frozen=True)
class Plan:
    study: Study
    quick: bool = False
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    version: int = files.FORMAT  # A study keeps the defaults of the release that began it.

    def _changes(self, run: Run) -> dict[str, Any]:
        """Those for which the run's config has a field."""
        changes = dict(self.study.quick) if self.quick else {}
        if not getattr(run.config, "tsne_images", None):
            changes.pop("tsne_images", None)
        if run.config.train_size and "train_size" in changes:
            changes["train_size"] = min(changes["train_size"], run.config.train_size)
        changes |= self.overrides
        return {name: changes[name] for name in run.config.names() & changes.keys()}

    def pin(self, run: Run) -> Pin | None:
        """The run's pin, unless a change touches it or the task. Format 1 has no pins."""
        if not run.pin or self.version == 1:
            return None
        changes = self._changes(run)
        on_task = all(changes[name] == getattr(run.config, name) for name in TASK & changes.keys())
        return run.pin if on_task and changes.keys().isdisjoint(run.pin.settings) else None

    def config(self, run: Run) -> Config:
        changes = {**(pin.settings if (pin := self.pin(run)) else {}), **self._changes(run)}
        return dataclasses.replace(run.config, **changes).as_of(self.version).resolved()

    def name(self, run: Run) -> str:
        """The run's folder. Runs that the changes make equal share it."""
        config = self.config(run)
        dataset = re.sub(r"[^A-Za-z0-9]+", "_", PurePath(config.dataset).name).strip("_")[:40]
        label = f"{run.label}_{pin.name}" if (pin := self.pin(run)) else run.label
        return f"{dataset or 'data'}-{label}-seed{config.seed}"

    def configs(self, extras: bool) -> dict[str, Config]:
        """What to run, in order, by name. Refuses an override that would make two rows alike."""
        runs = [run for run in self.study.runs if extras or not run.extra]
        presets = {getattr(run.config, "preset", None) for run in runs}
        if (preset := self.overrides.get("preset")) and preset not in presets:
            raise ConfigError(
                "preset",
                f"cannot be {preset} in this study, whose tables are about another method. "
                "The guided preset's study is reproduce-guided, and the paper's is reproduce-cvl",
            )
        for field in sorted(self.overrides.keys() - REPLACEABLE):
            configs = (run.config.resolved() for run in runs if hasattr(run.config, field))
            values = {(config.model, getattr(config, field)) for config in configs}
            if len(values) > len(dict(values)):
                raise ConfigError(
                    field,
                    "is varied by this study, so it cannot be overridden. "
                    f"For one run with it, use experiments.train_{self.study.kinds[0].model}",
                )
        return {self.name(run): self.config(run) for run in runs}

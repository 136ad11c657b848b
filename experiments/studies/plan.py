"""A study, and the runs that it comes to under a user's choices."""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from common import files
from common.config import Config
from common.data.images import Images
from common.errors import ConfigError
from common.runs import migrate

# A user may replace these although a study varies them.
REPLACEABLE = {"dataset", "epochs", "tsne_images"}
TASK = {"dataset", "train_size", "num_clusters"}  # What makes a run the paper's own task.


class Pin(NamedTuple):
    """Settings that replace the defaults in a row, but only on the paper's own data and task."""

    name: str
    settings: Mapping[str, Any]  # A flag that sets one of these takes the row out of the study.
    defaults: Mapping[str, Any]  # A flag may replace these.


class Run(NamedTuple):
    """One run of a protocol. The label tells it from those with the same data set and seed."""

    label: str
    config: Config
    extra: bool = False  # Ours: the paper has no such run.
    pin: Pin | None = None


class DataFacts(NamedTuple):
    """What planning needs to know of a data set."""

    digest: str
    train_images: int
    test_images: int
    classes: int
    bytes: int


class ScoringModel(NamedTuple):
    """A model that is fitted once for a data set, and then scores every run on it."""

    file: str  # Its path within the study's folder.
    cost: float
    fit: Callable[[Any, Images, Path], None]  # Takes a run's config, the training set and the file.

    @property
    def name(self) -> str:
        return PurePath(self.file).stem


class Scorer(NamedTuple):
    """Adds a study's own metrics to a run."""

    attach: Callable[..., Any]  # Maps the run's `Method` to one with the metrics.
    model: ScoringModel | None = None  # If there is one, `attach` is also given its `path`.


def as_of_format(config: Config, version: int) -> Config:
    """Gives unset fields the defaults of the release that began a study or a sweep."""
    return config.filled(migrate.defaults(version, config.model, config.to_dict()))


def _preset(config: Config) -> str | None:
    return getattr(config, "preset", None)


def _accepts(kind: type[Config], name: str, value: Any) -> bool:
    return any(f.name == name and f.metadata["rule"].holds(value) for f in kind.fields())


@dataclasses.dataclass(frozen=True)
class Study:
    name: str
    kinds: tuple[type[Config], ...]
    runs: tuple[Run, ...]  # The headline tables come first.
    quick: Mapping[str, Any]  # What the small version changes in every run.
    cost: Callable[[Any], float]  # Rough seconds of one core for a config. Only ratios matter.
    scorer: Callable[[Config, DataFacts], Scorer | None] = lambda config, facts: None
    reuses: str | None = None  # Finished runs in the sibling folder of this name are not retrained.
    pages: bool = True  # Whether each run gets its figures, gallery and explorer, unless told.
    # The full protocol's own values for fields that neither a run nor a flag sets.
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # For a format, what all runs had instead in a study that began with it or with an earlier one.
    until_format: Mapping[int, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    # What `experiments.publish` takes into the project: the arrays of a run that the report needs,
    # and for each pretrained model the runs of which the one with the lowest loss is shipped.
    keeps: Callable[[Run], Collection[str]] = lambda run: ()
    ships: Mapping[str, Sequence[Run]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Plan:
    study: Study
    quick: bool = False
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    version: int = files.FORMAT  # A study keeps the defaults of the release that began it.

    def _changes(self, run: Run) -> dict[str, Any]:
        """Returns the changes by --quick and by other flags that apply to the run's config."""
        changes = dict(self.study.quick) if self.quick else {}
        if not getattr(run.config, "tsne_images", None):
            changes.pop("tsne_images", None)
        if run.config.train_size and "train_size" in changes:
            changes["train_size"] = min(changes["train_size"], run.config.train_size)
        changes |= self.overrides
        return {
            name: changes[name]
            for name in run.config.names() & changes.keys()
            if self._is_meant_for(run.config, name, changes[name])
        }

    def _is_meant_for(self, config: Config, name: str, value: Any) -> bool:
        """Tells whether a flag reaches a model. Each paper has its own values for --reading."""
        if name != "reading":
            return True
        if _preset(config) == "templates" and _preset(self.study.runs[0].config) == "paper":
            return False  # In the demo, it stands beside the paper's method, and has no readings.
        owners = [each for each in self.study.kinds if _accepts(each, name, value)]
        return type(config) in owners or not owners  # With no owner, the config refuses it.

    def pin(self, run: Run) -> Pin | None:
        """Returns the run's pin, unless a flag or an old default sets one of its fields."""
        if not run.pin:
            return None
        changes = self._changes(run)
        on_task = all(changes[name] == getattr(run.config, name) for name in TASK & changes.keys())
        old_defaults = migrate.defaults(self.version, run.config.model, {})
        is_free = (changes | old_defaults).keys().isdisjoint(run.pin.settings)
        return run.pin if on_task and is_free else None

    def config(self, run: Run) -> Config:
        pinned = {**pin.defaults, **pin.settings} if (pin := self.pin(run)) else {}
        config = run.config
        for last_format, settings in self.study.until_format.items():
            if self.version <= last_format:
                config = dataclasses.replace(config, **settings)
        config = dataclasses.replace(config, **pinned | self._changes(run))
        if not self.quick:
            config = config.filled(
                {k: v for k, v in self.study.defaults.items() if k in config.names()}
            )
        return as_of_format(config, self.version).resolved()

    @functools.cached_property
    def _first_runs(self) -> dict[Config, Run]:
        return {self.config(run): run for run in reversed(self.study.runs)}

    def name(self, run: Run) -> str:
        """Returns the name of the run's folder. Runs with equal configs share the first one's."""
        config = self.config(run)
        run = self._first_runs.get(config, run)
        dataset = re.sub(r"[^A-Za-z0-9]+", "_", PurePath(config.dataset).name).strip("_")[:40]
        label = f"{run.label}_{pin.name}" if (pin := self.pin(run)) else run.label
        return f"{dataset or 'data'}-{label}-seed{config.seed}"

    def configs(self, extras: bool) -> dict[str, Config]:
        """Returns the runs in order, by name. Refuses a flag that would make two rows alike."""
        runs = [run for run in self.study.runs if extras or not run.extra]
        presets = {_preset(run.config) for run in runs}
        if (preset := self.overrides.get("preset")) and preset not in presets:
            raise ConfigError(
                "preset",
                f"cannot be {preset} in this study, whose tables are about another method. "
                "The paper's study is reproduce-cvl, and our presets have reproduce-guided and "
                "reproduce-templates",
            )
        for field in sorted(self.overrides.keys() - REPLACEABLE):
            configs = (run.config.resolved() for run in runs if hasattr(run.config, field))
            # Two presets stay two rows under any other flag.
            values = {
                ((config.model, field == "preset" or _preset(config)), getattr(config, field))
                for config in configs
            }
            if len(values) > len(dict(values)):
                raise ConfigError(
                    field,
                    "is varied by this study, so it cannot be overridden. "
                    f"For one run with it, use experiments.train_{self.study.kinds[0].model}",
                )
        return {self.name(run): self.config(run) for run in runs}

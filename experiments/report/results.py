"""The records in a study's folder, looked up by the runs of its protocol."""

from collections.abc import Iterable, Sequence

from common.runs import migrate
from common.runs.record import Record
from experiments.studies.folder import StudyFolder
from experiments.studies.grid import shown
from experiments.studies.plan import Run


class Missing(Exception):
    """A run that a claim rests on has no record."""


class Results:
    def __init__(self, folder: StudyFolder, recorded: "Results | None" = None) -> None:
        self.plan, self.failures = folder.read()
        self.folder, self.recorded = folder, recorded
        # The planned runs come first. A folder may also hold runs that an older protocol had.
        stored = sorted(path.name for path in folder.path.glob("runs/*/"))
        names = dict.fromkeys([*map(self.plan.name, self.plan.study.runs), *stored])
        self.records = {
            name: Record.read(folder.run(name).path) for name in names if folder.run(name).finished
        }

    @property
    def follows_protocol(self) -> bool:
        return not self.plan.quick and not self.plan.overrides

    @property
    def scored_on_training_images(self) -> bool:
        return any(run.scored_on_training_images for run in self.records.values())

    @property
    def old_defaults(self) -> str:
        """Returns the flags that give today's release the defaults which this study began with."""
        flags = {}
        for config in (run.config for run in self.plan.study.runs[:1]):
            today = config.resolved().to_dict() | dict(self.plan.study.defaults)
            old = migrate.defaults(self.plan.version, config.model, config.to_dict())
            flags = {k: v for k, v in old.items() if k in config.names() and v != today[k]}
        return " ".join(f"`--{name}={shown(value, ',')}`" for name, value in flags.items())

    @property
    def title(self) -> str:
        """Returns what the tables call these runs."""
        return "yours" if self.recorded else "ours"

    def progress(self, extra: bool) -> tuple[int, int]:
        """Counts the finished and the planned runs: the paper's own, or our `extra` ones."""
        own = {self.plan.name(run) for run in self.plan.study.runs if not run.extra}
        names = set(map(self.plan.name, self.plan.study.runs)) - own if extra else own
        return len(names & self.records.keys()), len(names)

    def get(self, run: Run) -> Record | None:
        return self.records.get(self.plan.name(run))

    def pinned(self, runs: Iterable[Run]) -> list[Run]:
        """Returns the runs whose pin holds. Any other is the same run as its row without a pin."""
        return list(filter(self.plan.pin, runs))

    def names(self, runs: Iterable[Run]) -> list[str]:
        """Returns the folders of the finished runs. Runs that share a folder count once."""
        return [name for name in dict.fromkeys(map(self.plan.name, runs)) if name in self.records]

    def finished(self, runs: Iterable[Run]) -> list[Record]:
        return [self.records[name] for name in self.names(runs)]

    def need(self, runs: Sequence[Run]) -> list[Record]:
        """Returns the finished runs, or raises `Missing` if one of the paper's own is not."""
        if not (records := self.finished(runs)) or any(not (r.extra or self.get(r)) for r in runs):
            raise Missing
        return records

    def note(self, runs: Sequence[Run]) -> str:
        """Says which of these runs failed or are yet to run. It is empty if none."""
        records = self.finished(runs)
        lacking = {self.plan.name(run): run for run in runs if not self.get(run)}
        notes = [
            f"{name} failed: {self.failures[name]}" for name in lacking if name in self.failures
        ]
        waiting = [run for name, run in lacking.items() if name not in self.failures]
        if not records and not notes:
            return "not run"
        if count := sum(not run.extra for run in waiting):
            notes.append(f"{count} not run")
        return "; ".join(notes)

    def attempted(self, runs: Iterable[Run]) -> bool:
        """Tells whether any of these runs finished or failed."""
        return any(self.get(run) or self.plan.name(run) in self.failures for run in runs)

"""The records in a study's folder, looked up by the runs of its protocol."""

from collections.abc import Iterable, Sequence

from common.runs.record import Record
from experiments.studies.folder import StudyFolder
from experiments.studies.plan import Run


class Missing(Exception):
    """A run that a claim rests on has no record."""


class Results:
    def __init__(self, folder: StudyFolder, recorded: "Results | None" = None) -> None:
        self.plan, self.failures = folder.read()
        self.folder, self.recorded = folder, recorded
        names = dict.fromkeys(map(self.plan.name, self.plan.study.runs))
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
    def title(self) -> str:
        """What the tables call these runs."""
        return "yours" if self.recorded else "ours"

    def progress(self, extra: bool) -> tuple[int, int]:
        """How many of the paper's runs are finished, or of our added ones, and out of how many."""
        own = {self.plan.name(run) for run in self.plan.study.runs if not run.extra}
        names = set(map(self.plan.name, self.plan.study.runs)) - own if extra else own
        return len(names & self.records.keys()), len(names)

    def get(self, run: Run) -> Record | None:
        return self.records.get(self.plan.name(run))

    def names(self, runs: Iterable[Run]) -> list[str]:
        """The folders of those that are finished. Runs that share a folder count once."""
        return [name for name in dict.fromkeys(map(self.plan.name, runs)) if name in self.records]

    def finished(self, runs: Iterable[Run]) -> list[Record]:
        return [self.records[name] for name in self.names(runs)]

    def need(self, runs: Sequence[Run]) -> list[Record]:
        """As `finished`, but every run of the paper's own must be among them."""
        if not (found := self.finished(runs)) or any(not (r.extra or self.get(r)) for r in runs):
            raise Missing
        return found

    def note(self, runs: Sequence[Run]) -> str:
        """Says which of these runs failed or are yet to run. It is empty if none."""
        found = self.finished(runs)
        lacking = {self.plan.name(run): run for run in runs if not self.get(run)}
        notes = [
            f"{name} failed: {self.failures[name]}" for name in lacking if name in self.failures
        ]
        waiting = [run for name, run in lacking.items() if name not in self.failures]
        if not found and not notes:
            return "not run"
        if count := sum(not run.extra for run in waiting):
            notes.append(f"{count} not run")
        return "; ".join(notes)

    def attempted(self, runs: Iterable[Run]) -> bool:
        """Whether any of these runs finished or failed."""
        return any(self.get(run) or self.plan.name(run) in self.failures for run in runs)

"""The folder of a study or a sweep: its paths, what it holds, and who may write to it."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

from common import files
from common.errors import UserError
from common.runs import RunFolder
from experiments.studies import STUDIES
from experiments.studies.plan import Plan


def _describe(plan: Plan) -> dict:
    overrides = json.loads(json.dumps(plan.overrides))  # Tuples become lists, as they are stored.
    return {"study": plan.study.name, "quick": plan.quick, "overrides": overrides}


def _in_words(plan: Plan) -> str:
    given = [f"{name}={value}" for name, value in plan.overrides.items()]
    size = "quick" if plan.quick else "full"
    return f"the {size} {plan.study.name} study with {', '.join(given) or 'no overrides'}"


@dataclasses.dataclass(frozen=True)
class RunsFolder:
    path: Path

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.path / "runs" / name)

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"

    def _refuse_files(self, kind: str, *written: str) -> None:
        """Refuses a folder that is not yet ours, if it has files that we would overwrite."""
        for name in ("runs", "logs", "svm", *written):
            if (self.path / name).exists():
                raise UserError(f"{self.path} holds {name} but no {kind}: choose another folder")


class SweepFolder(RunsFolder):
    """Any grid may use it. Each run's own folder refuses another config."""

    @property
    def manifest(self) -> Path:
        return self.path / "sweep.json"

    def check(self) -> None:
        if self.manifest.exists():
            files.read_json(self.manifest)
        else:
            self._refuse_files("sweep", "table.md", "table.csv", "table.tex", "plot.png")

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        self.check()
        with files.locked(self.path):
            files.write_json(self.manifest, {})
            yield


class StudyFolder(RunsFolder):
    @property
    def manifest(self) -> Path:
        return self.path / "study.json"

    def read(self) -> tuple[Plan, dict[str, str]]:
        """The plan, and the error of each run that failed when it was last tried."""
        stored = files.read_json(self.manifest)
        with files.reading(self.manifest):
            plan = Plan(STUDIES[stored["study"]], stored["quick"], dict(stored["overrides"]))
            return plan, dict(stored["failures"])

    def write(self, plan: Plan, failures: dict[str, str]) -> None:
        files.write_json(self.manifest, _describe(plan) | {"failures": failures})

    def check(self, plan: Plan) -> None:
        """Refuses a folder with another study, or with files that this one would overwrite."""
        if self.manifest.exists():
            if _describe(stored := self.read()[0]) != _describe(plan):
                raise UserError(
                    f"{self.path} holds {_in_words(stored)}, and this is {_in_words(plan)}: "
                    "choose another folder with --out (to make: OUT=)"
                )
        else:
            self._refuse_files("study", "report.md", "report.html", "runs.csv", "figures")

    @contextlib.contextmanager
    def claim(self, plan: Plan) -> Iterator[None]:
        """Holds the folder for this plan, or refuses it untouched."""
        self.check(plan)
        with files.locked(self.path):
            self.check(plan)
            if not self.manifest.exists():
                self.write(plan, {})
            yield

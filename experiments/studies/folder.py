"""The folder of a study or a sweep: its paths, what it holds, and who may write to it."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from common import files
from common.errors import UserError
from common.runs import migrate
from common.runs.folder import RunFolder
from experiments.studies import STUDIES
from experiments.studies.plan import Plan


def _describe(plan: Plan) -> dict:
    overrides = json.loads(json.dumps(plan.overrides))  # Tuples become lists, as they are stored.
    return {"study": plan.study.name, "quick": plan.quick, "overrides": overrides}


def _identity(plan: Plan) -> dict:
    """Describes a plan for comparison. Only the end of a path counts: runs check their data."""
    described = _describe(plan)
    for name in described["overrides"].keys() & {"dataset", "features"}:
        described["overrides"][name] = Path(described["overrides"][name]).name
    return described


def _in_words(plan: Plan) -> str:
    given = [f"{name}={value}" for name, value in plan.overrides.items()]
    size = "quick" if plan.quick else "full"
    return f"the {size} {plan.study.name} study with {', '.join(given) or 'no overrides'}"


@dataclasses.dataclass(frozen=True)
class RunsFolder:
    path: Path
    fixes_configs: ClassVar[bool] = False  # The name of a run then determines its config.

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.path / "runs" / name)

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"

    @property
    def begun(self) -> bool:
        return any(RunFolder(path).begun for path in self.path.glob("runs/*/"))

    def _refuse_files(self, kind: str, *written: str) -> None:
        """Refuses a folder that is not yet ours, if it has files that we would overwrite."""
        for name in ("runs", "logs", "svm", "classifiers", *written):
            if (self.path / name).exists():
                raise UserError(f"{self.path} holds {name} but no {kind}: choose another folder")


class SweepFolder(RunsFolder):
    """The folder of a sweep. Any grid may use it, since each run refuses another config."""

    @property
    def manifest(self) -> Path:
        return self.path / "sweep.json"

    def check(self) -> int:
        """Returns the format whose defaults its runs have."""
        if self.manifest.exists():
            return files.read_json(self.manifest)["format"]
        self._refuse_files("sweep", "table.md", "table.csv", "table.tex", "plot.png")
        return files.FORMAT

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        version = self.check()
        with files.locked(self.path):
            files.write_json(self.manifest, {"format": version})
            yield


class StudyFolder(RunsFolder):
    fixes_configs = True

    @property
    def manifest(self) -> Path:
        return self.path / "study.json"

    def read(self) -> tuple[Plan, dict[str, str]]:
        """Returns the plan, and the error of each run that failed when it was last tried."""
        stored = files.read_json(self.manifest)
        with files.reading(self.manifest):
            plan = Plan(
                STUDIES[stored["study"]],
                stored["quick"],
                migrate.overrides(stored["overrides"]),
                stored["format"],
            )
            return plan, dict(stored["failures"])

    def write(self, plan: Plan, failures: dict[str, str]) -> None:
        files.write_json(
            self.manifest, _describe(plan) | {"format": plan.version, "failures": failures}
        )

    def check(self, plan: Plan) -> Plan:
        """Refuses a folder with another study, or with files that this one would overwrite.

        Returns the plan to go on with. Until a run has begun, the folder is bound to none.
        """
        if not self.manifest.exists():
            self._refuse_files("study", "report.md", "report.html", "runs.csv", "figures")
        elif self.begun:
            if _identity(stored := self.read()[0]) != _identity(plan):
                raise UserError(
                    f"{self.path} holds {_in_words(stored)}, and this is {_in_words(plan)}: "
                    "choose another folder with --out (to make: OUT=)"
                )
            return dataclasses.replace(plan, version=stored.version)
        return plan

    @contextlib.contextmanager
    def claim(self, plan: Plan) -> Iterator[None]:
        """Holds the folder for this plan, or refuses it untouched."""
        self.check(plan)
        with files.locked(self.path):
            self.check(plan)
            if not self.manifest.exists() or _identity(self.read()[0]) != _identity(plan):
                self.write(plan, {})
            yield

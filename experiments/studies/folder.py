"""A study's folder: its paths, what it holds, and who may write to it."""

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

OURS = ("report.md", "report.html", "runs.csv", "figures", "logs", "runs", "svm")


def _describe(plan: Plan) -> dict:
    overrides = json.loads(json.dumps(plan.overrides))  # Tuples become lists, as they are stored.
    return {"study": plan.study.name, "quick": plan.quick, "overrides": overrides}


def _in_words(plan: Plan) -> str:
    given = [f"{name}={value}" for name, value in plan.overrides.items()]
    size = "quick" if plan.quick else "full"
    return f"the {size} {plan.study.name} study with {', '.join(given) or 'no overrides'}"


@dataclasses.dataclass(frozen=True)
class StudyFolder:
    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "study.json"

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.path / "runs" / name)

    def log(self, name: str) -> Path:
        return self.path / "logs" / f"{name}.log"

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
        elif taken := [name for name in OURS if (self.path / name).exists()]:
            raise UserError(f"{self.path} holds {taken[0]} but no study: choose another folder")

    @contextlib.contextmanager
    def claim(self, plan: Plan) -> Iterator[None]:
        """Holds the folder for this plan, or refuses it untouched."""
        self.check(plan)
        with files.locked(self.path):
            self.check(plan)
            if not self.manifest.exists():
                self.write(plan, {})
            yield

"""The command that runs a study and writes its report."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NoReturn

from common.config import Execution, Rule, Settings, option
from experiments import console, flags
from experiments.studies.plan import Plan, Study


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    out: str | None = option(
        None, "The study's folder. Unset: runs/STUDY, or runs/STUDY-quick.", Rule(bool, "a path")
    )
    quick: bool = option(False, "Keep every row and figure, with one seed and little training.")
    extras: bool = option(False, "Add our runs, which the paper lacks: ablations and more seeds.")


SETTINGS = (Execution, flags.Placement, Options)


def run(study: Study, values: Any) -> None:
    """Runs what the study still lacks under these flags, and writes its report."""
    execution, placement, options = (flags.read(values, kind) for kind in SETTINGS)
    plan = Plan(study, options.quick, flags.given(values, *study.kinds))
    plan.configs(options.extras)  # A bad override is refused before the slow imports.
    from experiments import runner
    from experiments.studies import jobs, reports
    from experiments.studies.folder import StudyFolder

    default = f"runs/{plan.study.name}{'-quick' if plan.quick else ''}"
    folder = StudyFolder(Path(options.out or default).expanduser())
    plan = folder.check(plan)
    configs = plan.configs(options.extras)
    missing = jobs.missing(configs, folder, execution, plan.study)
    with folder.claim(plan):
        failures = runner.run(missing, placement.jobs, placement.scheduler)
        earlier = {name: error for name, error in folder.read()[1].items() if name not in configs}
        folder.write(plan, earlier | failures)
        print(reports.write(folder))
    runner.require_success(failures, len(configs))


def main(description: str | None, study: Study) -> NoReturn:
    console.command(description, (*study.kinds, *SETTINGS), functools.partial(run, study))

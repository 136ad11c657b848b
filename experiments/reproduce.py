"""The command that runs a study and writes its report."""

import dataclasses
from pathlib import Path
from typing import Any, NoReturn

from common.config import POSITIVE, Execution, Rule, Settings, option
from common.errors import UserError
from experiments import console, flags
from experiments.studies.plan import Plan, Study


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    out: str | None = option(
        None, "The study's folder. Unset: runs/STUDY, or runs/STUDY-quick.", Rule(bool, "a path")
    )
    quick: bool = option(False, "Keep every row and figure, with one seed and little training.")
    extras: bool = option(False, "Add our runs, which the paper lacks: ablations and more seeds.")
    jobs: int | None = option(
        None, "Runs at a time. Unset: one a GPU, or else one a core as memory allows.", POSITIVE
    )


def _reproduce(plan: Plan, options: Options, execution: Execution) -> None:
    configs = plan.configs(options.extras)
    from experiments import report, runner
    from experiments.studies.folder import StudyFolder

    default = f"runs/{plan.study.name}{'-quick' if plan.quick else ''}"
    folder = StudyFolder(Path(options.out or default).expanduser())
    folder.check(plan)
    jobs = runner.missing(configs, folder, execution, plan.study.cost)
    with folder.claim(plan):
        failures = runner.run(jobs, options.jobs)
        failures = {name: error for name, error in failures.items() if name in configs}
        earlier = {name: error for name, error in folder.read()[1].items() if name not in configs}
        folder.write(plan, earlier | failures)
        print(report.write(folder))
    if failures:
        name, error = next(iter(failures.items()))
        raise UserError(f"{len(failures)} of {len(configs)} runs failed. {name}: {error}")


def main(description: str | None, study: Study) -> NoReturn:
    def reproduce(values: Any) -> None:
        options = flags.read(values, Options)
        plan = Plan(study, options.quick, flags.given(values, *study.kinds))
        _reproduce(plan, options, flags.read(values, Execution))

    console.command(description, (*study.kinds, Execution, Options), reproduce)

"""Runs a grid of your own over seeds, and writes a table with intervals and a plot.

Any other config flag reaches every run. The same command resumes the sweep, and one with more
seeds or values adds to it. The first value of each field is the baseline.

python -m experiments.sweep --model=cvl --vary=boosting=true,false --vary=alpha=0.7:0.3,1 --seeds=5
"""

import dataclasses
from pathlib import Path
from typing import Any

from common.config import POSITIVE, Execution, Rule, Settings, one_of, option
from common.errors import ConfigError
from experiments import console, flags
from experiments.studies import PAPERS
from experiments.studies.grid import Grid
from experiments.studies.plan import as_of_format


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    model: str = option("cvl", "The model.", one_of(*PAPERS))
    vary: tuple[str, ...] | None = option(
        None,
        "FIELD=A,B: a config field, or an option of --model_fn, and its values. Join a list's "
        "items with colons, as in alpha=0.7:0.3,0.5:0.5. Give it once for each field.",
        repeated=True,
    )
    seeds: int = option(5, "Runs of each combination, with seeds from --seed upwards.", POSITIVE)
    metric: str | None = option(
        None,
        "Your own score of each run, as function(estimator, test_images, labels). It returns a "
        "number or a dict of them, and higher is better.",
        Rule(lambda name: all(name.partition(":")), "written as module:function"),
    )
    out: str | None = option(
        None, "The sweep's folder. Unset: runs/sweep-MODEL.", Rule(bool, "a path")
    )


def _sweep(values: Any) -> None:
    options, execution = flags.read(values, Options), flags.read(values, Execution)
    placement, study = flags.read(values, flags.Placement), PAPERS[options.model]
    settings = flags.given(values, *(each.kinds[0] for each in PAPERS.values()))
    for name in settings.keys() - study.kinds[0].names():
        raise ConfigError(name, f"is not a setting of --model={options.model}")
    grid = Grid.of(study.kinds[0], options.vary or (), options.seeds, settings)
    from experiments import runner
    from experiments.report import sweep_report
    from experiments.runner import processes
    from experiments.studies import jobs, own_metrics
    from experiments.studies.folder import SweepFolder

    folder = SweepFolder(Path(options.out or f"runs/sweep-{options.model}").expanduser())
    version = folder.check()
    if options.metric:
        processes.call(own_metrics.check, options.metric)
    configs = {name: as_of_format(config, version) for name, config in grid.configs().items()}
    missing = jobs.missing(configs, folder, execution, dataclasses.replace(study, pages=False))
    with folder.claim():
        failures = runner.run(missing, placement.jobs, placement.scheduler)
        own = {}
        if options.metric:
            own = processes.call(own_metrics.of_runs, options.metric, configs, folder, execution)
        print(sweep_report.write(grid, folder, failures, own))
    runner.require_success(failures, len(grid.configs()))


def main() -> None:
    kinds = [study.kinds[0] for study in PAPERS.values()]
    console.command(__doc__, [*kinds, Execution, flags.Placement, Options], _sweep)


if __name__ == "__main__":
    main()

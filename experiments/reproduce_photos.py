"""Runs our study of capsules-cluster, beside k-means, Ward, spectral clustering, HDBSCAN and Genie.

Each folder in DATA_DIR/photos is a set of pictures, with a folder for each class. Each .npz file in
DATA_DIR/suite is a set of rows x with classes y. The sets of pictures are also measured in
mixtures. The same command resumes the study.

python -m experiments.reproduce_photos --data_dir=DIR --out=runs/photos
"""

import dataclasses
from pathlib import Path
from typing import Any

from common.config import POSITIVE, Rule, Settings, option, same_option
from experiments import console, flags
from grouping.config import DEFAULT_BACKBONE, GroupingConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    data_dir: str | None = option(
        None, "Holds photos/, suite/ or both. Unset: only scikit-learn's digits are measured."
    )
    out: str = option("runs/photos", "The study's folder.", Rule(bool, "a path"))
    seeds: int = option(1, "Runs of each set.", POSITIVE)
    backbone: str | None = same_option(GroupingConfig, "backbone")


def _reproduce(values: Any) -> None:
    options, placement = flags.read(values, Options), flags.read(values, flags.Placement)
    from experiments import runner
    from experiments.studies import reports
    from experiments.studies.folder import StudyFolder
    from experiments.studies.photos import jobs, protocol
    from experiments.studies.plan import Plan

    folder, plan = StudyFolder(Path(options.out).expanduser()), Plan(protocol.STUDY)
    sets = jobs.data_sets(Path(options.data_dir).expanduser() if options.data_dir else None)
    with folder.claim(plan):
        missing = jobs.missing(sets, options.seeds, options.backbone or DEFAULT_BACKBONE, folder)
        folder.write(plan, failures := runner.run(missing, placement.jobs, placement.scheduler))
        print(reports.write(folder))
    runner.require_success(failures, len(missing))


def main() -> None:
    console.command(__doc__, [Options, flags.Placement], _reproduce)


if __name__ == "__main__":
    main()

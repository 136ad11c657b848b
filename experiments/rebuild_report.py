"""Rebuilds the reports of studies from their records, without training or data.

For the recorded studies in docs/results, it also rewrites the results in the README and the manual.

python -m experiments.rebuild_report --studies=runs/cvl,runs/bcaps
"""

import dataclasses
from pathlib import Path
from typing import Any

from common.config import Settings, option
from common.errors import UserError
from experiments import console, flags


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    studies: tuple[str, ...] = option(("runs",), "Folders of studies, or folders that hold them.")


def _rebuild(values: Any) -> None:
    paths = [Path(name).expanduser() for name in flags.read(values, Options).studies]
    from experiments import report
    from experiments.studies import manual, reports
    from experiments.studies.folder import StudyFolder

    for path in paths:
        candidates = [StudyFolder(folder) for folder in (path, *sorted(path.glob("*/")))]
        if not (folders := [folder for folder in candidates if folder.manifest.exists()]):
            raise UserError(f"{path} holds no study: a study's folder has a study.json")
        for folder in folders:
            with folder.claim(folder.read()[0]):
                print(reports.write(folder))
        if path.resolve() == report.RECORDED:
            manual.write(report.RECORDED)


def main() -> None:
    console.command(__doc__, [Options], _rebuild)


if __name__ == "__main__":
    main()

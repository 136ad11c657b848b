"""Copies the finished runs of full studies into docs/results, and their models into the packages.

It is for maintainers, in a checkout. It adds what is missing there and rebuilds the reports.

python -m experiments.publish --studies=runs/cvl,runs/bcaps
"""

import collections
import dataclasses
import logging
import zipfile
from pathlib import Path
from typing import Any

from common import files
from common.config import Settings, option
from common.errors import UserError
from common.runs import provenance, record
from common.runs.folder import RunFolder
from experiments import console, flags
from experiments.report.results import Results
from experiments.studies import reports
from experiments.studies.folder import StudyFolder

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    studies: tuple[str, ...] = option(("runs/cvl", "runs/bcaps"), "The folders of the studies.")


def shipped_runs(results: Results) -> dict[str, record.Record]:
    """Returns the run behind each model that a package ships, if the study has finished one."""
    return {
        title: min(finished, key=lambda run: run.metrics["loss"])
        for title, runs in results.plan.study.ships.items()
        if (finished := results.finished(runs))
    }


def _copy_records(results: Results, target: StudyFolder) -> None:
    """Copies each new record, with only those arrays that its study keeps."""
    plan, kept = results.plan, collections.defaultdict[str, set[str]](set)
    for planned in plan.study.runs:
        kept[plan.name(planned)].update(plan.study.keeps(planned))
    for name, run in results.records.items():
        if target.run(name).finished:
            continue
        if run.provenance["dirty"] is not False:
            raise UserError(f"{name} did not run from one clean commit")
        target.run(name).path.mkdir(parents=True, exist_ok=True)
        arrays = {key: array for key, array in run.arrays.items() if key in kept[name]}
        dataclasses.replace(run, arrays=arrays).write(target.run(name).path)
        log.info("Added %s", name)


def _copy_compressed(source: Path, target: Path) -> None:
    """Copies a .keras file. That is a zip archive, which Keras writes without compression."""
    with (
        zipfile.ZipFile(source) as stored,
        files.replacing(target) as partial,
        zipfile.ZipFile(partial, "w") as compressed,
    ):
        for member in stored.infolist():
            compressed.writestr(member, stored.read(member), zipfile.ZIP_DEFLATED)


def _copy_models(source: StudyFolder, finished: Results, recorded: Results, root: Path) -> None:
    """Copies each shipped model, but only with the very record that its run wrote."""
    for title, shipped in shipped_runs(recorded).items():
        for name, run in finished.records.items():
            # An ablation of a part that never acted has the same metrics.
            is_same = (run.config, run.metrics) == (shipped.config, shipped.metrics)
            if is_same and source.run(name).model.exists():
                target = RunFolder(root / run.model / "pretrained" / title)
                target.path.mkdir(parents=True, exist_ok=True)
                _copy_compressed(source.run(name).model, target.model)
                content = (source.run(name).path / record.RESULT).read_bytes()
                files.write_bytes(target.path / record.RESULT, content)


def publish(source: StudyFolder, root: Path) -> Path:
    finished = Results(source)
    if not finished.follows_protocol:
        raise UserError(f"{source.path} holds a quick study or one with overrides")
    target = StudyFolder(root / "docs" / "results" / finished.plan.study.name)
    if target.check(finished.plan).version != finished.plan.version:
        raise UserError(f"{target.path} holds runs with other defaults: delete it first")
    with target.claim(finished.plan):
        _copy_records(finished, target)
        _copy_models(source, finished, Results(target), root)
        return reports.write(target)


def _publish(values: Any) -> None:
    for name in flags.read(values, Options).studies:
        print(publish(StudyFolder(Path(name).expanduser()), provenance.ROOT))


if __name__ == "__main__":
    console.command(__doc__, [Options], _publish)

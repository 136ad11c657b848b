"""Copies the finished runs of full studies into docs/results, and their models into the packages.

It is for maintainers, in a checkout. It adds what is missing there and rebuilds the reports.

python -m experiments.publish --studies=runs/cvl,runs/bcaps
"""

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
from experiments.studies.bcaps import protocol as bcaps_study
from experiments.studies.cvl import protocol as cvl_study
from experiments.studies.cvl import report as cvl_report
from experiments.studies.folder import StudyFolder
from experiments.studies.guided import protocol as guided_study
from experiments.studies.questions.protocol import QUESTIONS

log = logging.getLogger(__name__)

# Pictures are much of a record's size, and a report draws those of few runs.
HEADLINE_ONLY = ("transition_images", "transition_pairs")  # CVL
FIRST_SEED_ONLY = ("originals", "reconstructions")  # B-Caps


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    studies: tuple[str, ...] = option(("runs/cvl", "runs/bcaps"), "The folders of the studies.")


def shipped_runs(results: Results) -> dict[str, record.Record | None]:
    """Returns the run behind each model that a package ships."""
    if results.plan.study.name == "bcaps":
        sizes = {bcaps_study.MNIST: 2, bcaps_study.FASHION: 10}
        return {name: results.get(bcaps_study.BCAPS.run(n, name)) for name, n in sizes.items()}
    if results.plan.study.name not in ("cvl", "guided"):
        return {}
    name, runs = "mnist", cvl_study.table_2_runs(cvl_study.HEADLINE)
    if results.plan.study.name == "guided":
        name, runs = "mnist-guided", guided_study.MNIST.runs
    return {name: cvl_report.best(records) if (records := results.finished(runs)) else None}


def _trimmed(run: record.Record, headline: bool) -> record.Record:
    """Returns the record without the pictures that no report draws."""
    dropped: list[str] = [] if headline else [*HEADLINE_ONLY]
    if run.config["seed"] > 0:
        dropped += FIRST_SEED_ONLY
    if run.model == "bcaps" and not headline:
        dropped += ["latent_map", "labels"]
    arrays = {name: array for name, array in run.arrays.items() if name not in dropped}
    return dataclasses.replace(run, arrays=arrays)


def _copy_records(results: Results, target: StudyFolder) -> None:
    mapped = (*bcaps_study.VAE.seeds(), *bcaps_study.BCAPS_16.seeds())  # The runs behind Fig. 3.
    is_bcaps = results.plan.study.name == "bcaps"
    runs = mapped if is_bcaps else cvl_study.table_2_runs(cvl_study.HEADLINE)
    headline = set(map(results.plan.name, runs))
    for name, run in results.records.items():
        if target.run(name).finished:
            continue
        if run.provenance["dirty"] is not False:
            raise UserError(f"{name} did not run from one clean commit")
        target.run(name).path.mkdir(parents=True, exist_ok=True)
        if results.plan.study.name in QUESTIONS:  # Their reports draw no array.
            run = dataclasses.replace(run, arrays={})
        _trimmed(run, name in headline).write(target.run(name).path)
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
            if shipped and run.metrics == shipped.metrics and source.run(name).model.exists():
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

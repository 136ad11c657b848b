"""Publishing a study: what it keeps of each record."""

import dataclasses
import zipfile

import pytest

from common.errors import UserError
from experiments import publish
from experiments.report.results import Results
from experiments.studies.bcaps import protocol as study
from experiments.studies.folder import StudyFolder
from experiments.studies.plan import Plan
from tests.experiments.records import fill

RUNS = study.BCAPS.seeds()
PLAN = Plan(dataclasses.replace(study.STUDY, runs=tuple(RUNS)))
PICTURES = {"originals", "reconstructions"}


def test_records_lose_the_arrays_that_no_figure_draws_and_nothing_else(tmp_path):
    source = fill(tmp_path / "study", PLAN)
    target = StudyFolder(publish.publish(source, tmp_path).parent)
    before, after = (Results(folder).finished(RUNS) for folder in (source, target))
    lost = [a.arrays.keys() - b.arrays.keys() for a, b in zip(before, after, strict=True)]
    unmapped = {"latent_map", "labels"}  # Fig. 3 shows two other models.
    assert lost == [unmapped, unmapped | PICTURES, unmapped | PICTURES]
    assert [(r.metrics, r.history) for r in after] == [(r.metrics, r.history) for r in before]
    assert (target.path / "figures" / "fig_4.png").exists()


def test_runs_from_changed_code_are_refused(tmp_path):
    with pytest.raises(UserError, match="did not run from one clean commit"):
        publish.publish(fill(tmp_path / "study", PLAN, dirty=True), tmp_path)
    assert not list(tmp_path.glob("docs/results/bcaps/runs/*"))


def test_a_run_with_the_same_scores_is_not_shipped_in_place_of_another(tmp_path):
    source = fill(tmp_path / "study", PLAN)
    folders = [source.run(PLAN.name(run)) for run in RUNS]
    records = Results(source).finished(RUNS)
    for folder, record in zip(folders, records, strict=True):
        dataclasses.replace(record, metrics=records[0].metrics).write(folder.path)
        with zipfile.ZipFile(folder.model, "w") as model:
            model.writestr("seed", str(record.config["seed"]))
    publish.publish(source, tmp_path)
    (shipped,) = tmp_path.glob("bcaps/pretrained/*/model.keras")
    assert zipfile.Path(shipped, "seed").read_text() == "0"

"""Publishing a study: what it keeps of each record."""

import dataclasses

import pytest

from common.errors import UserError
from experiments import publish, report
from experiments.report.results import Results
from experiments.studies.bcaps import protocol as study
from experiments.studies.folder import StudyFolder

RUNS = study.BCAPS.seeds()
PICTURES = {"originals", "reconstructions"}


def finished(path, **provenance):
    """A study with three seeds of one model, each with all the arrays that a run writes."""
    recorded, folder = Results(StudyFolder(report.RECORDED / "bcaps")), StudyFolder(path)
    first = recorded.get(RUNS[0])
    with folder.claim(recorded.plan):
        for name, run in zip(recorded.names(RUNS), recorded.finished(RUNS), strict=True):
            folder.run(name).path.mkdir(parents=True)
            whole = {"arrays": first.arrays | run.arrays, "provenance": run.provenance | provenance}
            dataclasses.replace(run, **whole).write(folder.run(name).path)
    return folder


def test_later_seeds_lose_their_pictures_and_nothing_else(tmp_path):
    source = finished(tmp_path / "study")
    target = StudyFolder(publish.publish(source, tmp_path).parent)
    before, after = (Results(folder).finished(RUNS) for folder in (source, target))
    lost = [a.arrays.keys() - b.arrays.keys() for a, b in zip(before, after, strict=True)]
    assert lost == [set(), PICTURES, PICTURES]
    assert [(r.metrics, r.history) for r in after] == [(r.metrics, r.history) for r in before]
    assert (target.path / "figures" / "fig_4.png").exists()


def test_runs_from_changed_code_are_refused(tmp_path):
    with pytest.raises(UserError, match="did not run from one clean commit"):
        publish.publish(finished(tmp_path / "study", dirty=True), tmp_path)
    assert not list(tmp_path.glob("docs/results/bcaps/runs/*"))

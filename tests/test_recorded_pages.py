"""The results in the README and the manual are the ones that the records give."""

import re

import pytest

from common import files
from experiments import report
from experiments.report.results import Results
from experiments.studies import manual
from experiments.studies.folder import StudyFolder
from experiments.studies.questions.protocol import QUESTIONS


def test_make_report_would_change_no_page():
    pages = manual.updated_pages(report.RECORDED)
    assert {"README.md", "cvl.md", "bcaps.md"} <= {page.name for page in pages}
    for page, text in pages.items():
        assert page.read_text(encoding="utf-8") == text, f"run make report to update {page}"


@pytest.mark.parametrize("study", ["cvl", "bcaps", "guided", "templates", "generation", *QUESTIONS])
def test_each_record_was_trained_as_its_row_of_the_protocol_says(study):
    results = Results(StudyFolder(report.RECORDED / study))
    planned = results.plan.configs(extras=True)
    assert results.records and results.records.keys() <= planned.keys()
    for name, run in results.records.items():
        # `reading` only fills other fields. The initial values that `statistics_debias` removes
        # have vanished after 100 epochs. Public data has no colour profiles and no JPEGs.
        ignored = {"reading", "statistics_debias", "reader_omits"}
        # The next two have no effect without the noise and the loss that they belong to.
        ignored |= {"sigma"} if run.config.get("sampling") == "none" else set()
        ignored |= {"prototype_floor"} if run.config.get("lambda_similarity") == 0 else set()
        recorded = type(planned[name]).from_dict(run.config).resolved().to_dict()
        expected = planned[name].resolved(run.provenance.get("image_shape")).to_dict()
        assert [k for k in expected.keys() - ignored if expected[k] != recorded[k]] == [], name


def test_the_page_on_performance_has_every_group_of_the_benchmark_from_one_commit():
    docs = report.RECORDED.parent
    groups = files.read_json(docs / "benchmark" / "benchmark.json")["groups"]
    blocks = re.findall(r"benchmark of ([\w ]+) -->", (docs / "performance.md").read_text("utf-8"))
    assert sorted(" ".join(blocks).split()) == sorted(groups)
    assert len({(group["commit"], group["dirty"]) for group in groups.values()}) == 1

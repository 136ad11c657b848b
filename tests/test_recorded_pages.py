"""Some pages of results are kept by hand, so their figures are held to the records."""

import re

from common import files
from experiments import report
from experiments.report import intervals, verdicts
from experiments.report.tables import Column
from experiments.studies.bcaps import protocol as bcaps_study

FOLDER = report.RECORDED / "exploratory"


def test_every_run_of_the_search_has_its_row():
    def cells(path):
        metrics = files.read_json(path)["metrics"]
        scores = (
            f"{100 * metrics[f'accuracy_{rule}']:.1f}" for rule in ("activation", "reconstruction")
        )
        signs = (
            f"{metrics[name]:.2f}" for name in ("rule_agreement", "losing_activation", "silhouette")
        )
        used = sum(size >= 100 for size in metrics["cluster_sizes"])
        return " | ".join([*scores, str(used), *signs, f"{metrics['vrc']:.0f}"])

    folder = report.RECORDED / "search"
    rows = re.findall(r"\]\((runs/.*?)\) \| (.*) \|\n", (folder / "README.md").read_text("utf-8"))
    shown = {folder / path: text for path, text in rows}
    assert shown == {path: cells(path) for path in folder.glob("runs/*/result.json")}


def test_the_rows_of_bcaps_follow_from_the_records_and_the_paper():
    def cells(path):
        metrics = files.read_json(path)["metrics"]
        return [f"{metrics['ssim_paper']:.3f}", f"{metrics['mse']:.4f}", f"{metrics['f1']:.3f}"]

    folder = FOLDER / "bcaps"
    page = (folder / "README.md").read_text(encoding="utf-8")
    rows = re.findall(r"\]\((\S*result.json)\) .*\| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|\n", page)
    shown = {folder / path: values for path, *values in rows}
    assert shown == {path: cells(path) for path in {*shown, *folder.glob("runs/*/result.json")}}
    paper = bcaps_study.TABLE_I[bcaps_study.BCAPS]
    assert f"| The paper |  | {paper.ssim_paper:.3f} | {paper.mse:.3f} | – |" in page

    prose = [files.read_json(path)["metrics"] for path in folder.glob("runs/*-prose-*/result.json")]
    for name, digits in (("ssim_paper", 3), ("mse", 4)):
        found = intervals.mean([run[name] - getattr(paper, name) for run in prose])
        assert f"| {verdicts.describe(found, Column(name, digits))} |" in page


def test_the_page_gives_the_accuracy_of_capsnets_record():
    accuracy = files.read_json(report.RECORDED / "capsnet.json")["metrics"]["test_accuracy"]
    assert f"classifies {accuracy:.2%} of" in (report.RECORDED / "README.md").read_text("utf-8")

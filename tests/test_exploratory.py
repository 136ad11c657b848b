"""The pages of exploratory runs are kept by hand, so their tables are held to the records."""

import re

import numpy as np

from common import files
from experiments import report
from experiments.report import intervals, verdicts
from experiments.report.tables import Column, percent
from experiments.studies.bcaps import protocol as bcaps_study
from experiments.studies.cvl import protocol as cvl_study

FOLDER = report.RECORDED / "exploratory"
PAGE = (FOLDER / "README.md").read_text(encoding="utf-8")
HEADLINE = "cvl/runs/mnist-alpha_0.7_0.3-seed*/result.json"


def accuracies(path):
    metrics = files.read_json(path)["metrics"]
    return [metrics[f"accuracy_{rule}"] for rule in cvl_study.RULES]


def by_rule(pattern):
    return np.transpose([accuracies(path) for path in sorted(report.RECORDED.glob(pattern))])


def test_every_record_has_its_row():
    rows = re.findall(r"\]\((runs/.*?)\) .*\| ([\d.]+) \| ([\d.]+) \|\n", PAGE)
    assert {FOLDER / path: shown for path, *shown in rows} == {
        path: [f"{100 * value:.2f}" for value in accuracies(path)]
        for path in FOLDER.glob("runs/*/result.json")
    }


def test_the_summary_rows_follow_from_the_records():
    def row(title, cells):
        return f"| {title} | {' | '.join(cells)} |"

    def described(found):
        return [verdicts.describe(interval, percent("points")) for interval in found]

    ours, defaults = by_rule("exploratory/runs/*_full-seed*/result.json"), by_rule(HEADLINE)
    paper = [intervals.Sample(s.mean, s.sd, 5) for s in cvl_study.TABLE_2[cvl_study.HEADLINE]]
    spreads = [f"{values.mean():.2f} ± {values.std(ddof=1):.2f}" for values in 100 * ours]
    assert row("Mean ± sd over seeds", spreads) in PAGE
    paired = described(map(intervals.mean, ours - defaults))
    assert row("Less the defaults, paired by seed", paired) in PAGE
    welch = described(map(intervals.difference, ours, paper))
    assert row("Less the paper, by Welch", welch) in PAGE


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

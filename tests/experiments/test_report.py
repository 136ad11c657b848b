"""Reports of made-up records, whose tables and verdicts are known beforehand."""

import csv
import dataclasses
import re
import shutil
from urllib.parse import unquote

import jinja2
import numpy as np
import pytest
from scipy import stats

from common.errors import ConfigError
from common.runs.record import Record
from experiments import report
from experiments.report import intervals, inventory, pages, summaries, verdicts
from experiments.report.intervals import Interval
from experiments.report.results import Results
from experiments.report.tables import Column
from experiments.studies import PAPERS, STUDIES, reports
from experiments.studies.bcaps import protocol as bcaps_study
from experiments.studies.cvl import claims as cvl_claims
from experiments.studies.cvl import protocol as cvl_study
from experiments.studies.cvl import report as cvl_report
from experiments.studies.cvl import summary as cvl_summary
from experiments.studies.folder import StudyFolder
from experiments.studies.plan import Plan
from tests.experiments.records import ORIGIN, bcaps_record, fill


def rows(folder):
    reports.write(folder)
    lines = (folder.path / "report.md").read_text(encoding="utf-8").splitlines()
    return [[cell.strip() for cell in line.strip("|").split(" | ")] for line in lines]


def opening(folder):
    return (folder.path / "report.md").read_text(encoding="utf-8").partition("\n## ")[0]


def check_links(folder):
    """Each link of both pages leads to a file, or to the one place with that anchor."""
    page = (folder.path / "report.html").read_text(encoding="utf-8")
    markdown = (folder.path / "report.md").read_text(encoding="utf-8")
    anchors = re.findall(r' id="(.*?)"', page)
    assert len(anchors) == len(set(anchors))
    targets = re.findall(r'href="(.*?)"', page) + re.findall(r"(?<!\\)\]\((.*?)\)", markdown)
    assert "#verdicts" in targets
    for target in map(unquote, targets):
        assert target[1:] in anchors if target[0] == "#" else (folder.path / target).exists(), (
            target
        )


def after(table, title, count=1):
    at = next(i for i, row in enumerate(table) if row[0].startswith(title))
    return table[at : at + count]


@pytest.fixture(autouse=True)
def recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "RECORDED", tmp_path / "recorded")
    return tmp_path / "recorded"


def test_the_cvl_report_picks_by_loss_and_judges_by_the_rules(tmp_path):
    plan = Plan(STUDIES["cvl"])
    table = rows(folder := fill(tmp_path / "study", plan, commits=["mnist-alpha_0.5_0.5-seed2"]))
    assert [row[1:4] for row in after(table, "(0.7, 0.3)", 3)] == [
        ["paper", "63.83", "58.97 ± 3.60"],
        ["ours", "50.00", "52.00 ± 1.58"],
        ["ours − paper", "−13.83", "−6.97"],
    ]
    assert after(table, "without boosting")[0][1:3] == ["42.00 ± 1.58", "−10.00 (−10.00 to −10.00)"]
    expected = {
        "We match Table 2's means at α = (0.33": "does not hold",
        "We match Table 2's means at α = (0.9": "undecided",
        "The run with the lowest loss": "does not hold",
        "Capsules are used equally": "holds",
        "Two sources beat three": "undecided",
        "CVL trails": "holds",
    }
    assert {claim: after(table, claim)[0][1] for claim in expected} == expected
    assert not any("undecided: one seed" in row for row in table)
    assert sum("mixes commits" in row[0] for row in table) == 2  # Both with all of Table 2.

    for words in (
        "These runs differ from 3 of them",  # Made-up runs do not get the recorded runs' summary.
        "accuracy at α = (0.7, 0.3) is 52.0% (5 seeds).",
        "8.2 points with the printed equations (25 of 25 runs)",
        "At α = (0.7, 0.3), over 5 seeds,",
        "On one core, these 26 runs take about 26 s, and our 86 added runs 86 s.",
    ):
        assert words in opening(folder)
    assert "beats k-means" not in opening(folder)
    assert any(
        row[0].endswith("0 of the 5 runs without boosting end in that state.") for row in table
    )
    assert "accuracy is 52.0 ± 1.6% by activation" in opening(folder)
    assert "(0.33, 0.33, 0.33): 24.1 points above the paper by activation." in opening(folder)
    assert "is 8.2 points with the defaults (25 of 25 runs), 8.4 points with" in opening(folder)
    assert ["", "random initialisation", "47.0 ± 1.6", "47.0 ± 1.6"] in [row[:4] for row in table]
    assert after(table, "[The paper's numbers]")[0][1:] == ["0", "1", "4", "0"]
    assert after(table, "Two sources")[0][3] == "[Table 2](#table-2-accuracy--for-each-α)"
    seeds = (f"[{seed}](runs/mnist-alpha_0.7_0.3-seed{seed}/result.json)" for seed in range(5))
    assert after(table, "(0.7, 0.3)", 2)[1][-1] == " ".join(seeds)
    accuracy = Results(folder).get(cvl_study.KMEANS).metrics["accuracy"]
    assert f"{100 * accuracy:.2f}" in after(table, "[mnist-kmeans-seed0]")[0]
    check_links(folder)


def test_the_bcaps_report_has_every_figure_in_one_file(tmp_path):
    folder = fill(tmp_path / "study", Plan(STUDIES["bcaps"]))
    table = rows(folder)
    expected = {
        "We match Table I's B-Caps {32, 64}": "does not hold",
        "We match Table I's B-Caps {8, 64}": "does not hold",
        "We match Table II": "does not hold",
        "B-Caps {16, 64} beats the VAE at L = 2": "holds",
        "The capsules cause the gain": "holds",
    }
    assert {claim: after(table, claim)[0][1] for claim in expected} == expected
    assert not any("undecided: one seed" in row for row in table)
    assert after(table, "## Ours: each reading", 7)[-1][:3] == [
        "B-Caps {8, 64}",
        "the paper",
        "0.541",
    ]
    assert after(table, "VAE-512")[0][1:6] == ["paper", "0.555", "0.154", "0.0410", "0.0190"]
    titles = [row[0] for row in table if row[1:2] and row[1] in verdicts.KINDS][1:]
    assert len(set(titles)) == len(titles) > 30
    spreads = "".join("±" if " ± " in "".join(row[1:]) else "=" * ("*±" in row[0]) for row in table)
    assert re.fullmatch("(±+=){8}", spreads)  # Each table that has any says what it means.
    check_links(folder)
    page = (folder.path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'src="(.{14})', page) == ["data:image/png"] * 9


def test_a_readings_gaps_do_not_cancel_and_it_needs_every_row(tmp_path):
    folder, random = StudyFolder(tmp_path / "study"), np.random.default_rng(0)
    gaps = {
        "the authors' code": [0.04] * 5,
        "the paper's prose": [0.02, -0.02, 0.01, -0.01, 0],
        "our mixed reading": [0] * 4,
    }
    with folder.claim(plan := Plan(STUDIES["bcaps"])):
        for reading, models in bcaps_study.READINGS.items():
            for row, model, gap in zip(
                bcaps_study.CAPSULE_ROWS, models, gaps[reading], strict=False
            ):
                config, path = plan.config(model.run()), folder.run(plan.name(model.run())).path
                metrics, arrays, history = bcaps_record(config, random)
                metrics["ssim_paper"] = bcaps_study.TABLE_I[row].ssim_paper + gap
                path.mkdir(parents=True)
                Record(config.model, config.to_dict(), metrics, ORIGIN, history, arrays).write(path)
    reports.write(folder)
    assert "is 0.040 under the authors' code and 0.012 under the paper's prose. " in (
        opening(folder).replace("\n", " ")
    )


def test_the_guided_report_judges_the_preset_and_its_parts(tmp_path):
    folder = StudyFolder(tmp_path / "study")
    with folder.claim(Plan(STUDIES["guided"])):
        assert after(rows(folder), "Warps help")[0][1:3] == [
            "not tested",
            "its runs are not finished",
        ]
    table = rows(fill(folder.path, Plan(STUDIES["guided"])))
    assert "98.9 ± 0.3% on mnist (5 seeds) and 58.9 ± 0.3% on fashion" in opening(folder)
    assert "The capsules add nothing measurable" in opening(folder)
    expected = {
        "The preset beats k-means on MNIST": "holds",
        "The preset beats k-means on 500": "undecided: one seed",
        "Warps help": "holds",
        "Capsules beat a plain": "undecided",
    }
    assert {claim: after(table, claim)[0][1] for claim in expected} == expected
    assert after(table, "without warps")[0][-3:-1] == ["88.70 ± 0.20", "−10.00 (−10.00 to −10.00)"]
    check_links(folder)


def test_recorded_guided_rows_are_not_titled_with_a_users_images(tmp_path, recorded):
    fill(recorded / "guided", Plan(STUDIES["guided"]))
    table = rows(fill(tmp_path / "study", Plan(STUDIES["guided"], quick=True)))
    assert after(table, "mnist (")[0][:2] == ["mnist (yours: mnist, 10,000 images)", "recorded"]
    assert after(table, "These runs train on mnist, 20,000 images (yours: mnist, 10,000 images),")


@pytest.mark.parametrize(("study", "preset"), [("cvl", "guided"), ("guided", "paper")])
def test_a_study_refuses_the_other_preset(study, preset):
    with pytest.raises(ConfigError, match=f"cannot be {preset}"):
        Plan(STUDIES[study], overrides={"preset": preset}).configs(False)
    assert Plan(STUDIES["cvl"], overrides={"preset": "paper"}).configs(False)


def test_a_study_without_a_finished_run_still_has_its_rows(tmp_path):
    for name, study in PAPERS.items():
        folder = StudyFolder(tmp_path / name)
        with folder.claim(Plan(study)):
            table = rows(folder)
        assert after(table, "We match")[0][1] == "not tested"
        assert sum(row[-1] == "not run" for row in table) >= len(bcaps_study.TABLE_I)
        assert "are too few to tell" in opening(folder)
        check_links(folder)


def test_a_partly_finished_study_opens_with_the_runs_that_it_has(tmp_path):
    folder = fill(tmp_path, Plan(STUDIES["cvl"]), extras=False)
    for path in folder.path.glob("runs/*"):
        if not path.match("*0.9_0.1*") and not path.match("*0.5_0.5-seed0"):
            shutil.rmtree(path)
    reports.write(folder)
    for words in (
        "it has 6 of its 26 runs",
        "None of the 25 runs of the equations as printed is finished.",
        "At α = (0.9, 0.1), over 5 seeds",
        "(figures/summary.png)",
    ):
        assert words in opening(folder)
    check_links(folder)


def test_the_printed_reading_says_how_many_of_its_runs_exist(tmp_path):
    printed = cvl_study.printed_runs(cvl_study.THIRDS)[:1]
    runs = (*cvl_study.table_2_runs(cvl_study.HEADLINE), *printed)
    results = Results(fill(tmp_path, Plan(dataclasses.replace(cvl_study.STUDY, runs=runs))))
    words = summaries.borne_out(cvl_summary.STATEMENTS, results, cvl_claims.table(results))
    assert "(0.33, 0.33, 0.33) is 50.0% (1 seed). That table has only 1 of its 25 runs" in words
    _, figure = next(cvl_report.figures(results))
    labels = [label.get_text() for label in figure.legends[0].get_texts()]
    assert labels == ["paper", "ours", "as printed (ours, 1 of 25 runs)"]


def test_a_claim_of_two_parts_says_which_one_fails():
    parts = [verdicts.Verdict("holds", "SSIM"), verdicts.Verdict("does not hold", "F1")]
    assert verdicts.all_of(parts)[:2] == ("does not hold", "SSIM [holds]; F1 [does not hold]")


def test_a_tiny_bound_keeps_its_sign_and_a_zero_has_none():
    assert Column("").interval(Interval(-0.0102, 0.01)) == "−0.010 (−0.020 to −0.0002)"
    assert Column("").interval(Interval(-0.0001, 0.0001)) == "0.000 (−0.0002 to 0.000)"


def test_a_study_needs_neither_claims_nor_figures(tmp_path, monkeypatch):
    monkeypatch.setitem(reports.CONTENTS, "bare", report.Content(lambda results: {"every_run": ""}))
    monkeypatch.setitem(STUDIES, "bare", dataclasses.replace(STUDIES["demo"], name="bare"))
    source = '{% from "parts.md" import ending with context %}# Bare\n\n{{ ending() }}'
    loaders = [jinja2.DictLoader({"bare/template.md": source}), pages._TEMPLATES.loader]
    monkeypatch.setattr(pages._TEMPLATES, "loader", jinja2.ChoiceLoader(loaders))
    with (folder := StudyFolder(tmp_path)).claim(Plan(STUDIES["bare"])):
        headings = [row[0] for row in rows(folder) if row[0].startswith("#")]
    assert headings == ["# Bare", "## Every run", "## Provenance"]


def test_a_users_runs_stand_beside_the_recorded_ones_and_their_text_stays_text(tmp_path, recorded):
    fill(recorded / "cvl", Plan(STUDIES["cvl"]), extras=False)
    name = "=1+1 <b>x</b> | $a_b$ ![x](y)"
    folder = fill(tmp_path / "study", Plan(STUDIES["cvl"], True, {"dataset": name}), extras=False)
    sources = [row[1] for row in after(rows(folder), "(0.7, 0.3)", 4)]
    assert sources == ["paper", "recorded", "yours", "yours − paper"]
    page = (folder.path / "report.html").read_text(encoding="utf-8")
    assert "=1+1 &lt;b&gt;x&lt;/b&gt; | $a_b$ ![x](y)" in page
    assert "<b>" not in page
    assert "over 1 seed, accuracy is 50.0% by activation" in opening(folder)
    assert "reproduce" not in opening(folder)
    check_links(folder)
    with open(folder.path / "runs.csv", encoding="utf-8") as file:
        assert {row["dataset"] for row in csv.DictReader(file)} == {f"'{name}"}


def test_the_provenance_names_each_package_once_with_all_its_versions(tmp_path):
    folder = fill(tmp_path, Plan(STUDIES["bcaps"]), extras=False)
    results = Results(folder)
    for index, run in enumerate(results.records.values()):
        run.provenance["versions"] = {"keras": "3.1", "numpy": "2.0"} if index else {"keras": "3.2"}
    assert "| Versions | keras 3.1 and 3.2, numpy 2.0 |" in str(inventory.facts(results))


def test_intervals_are_those_of_scipy(random):
    a, b = random.normal(size=5), random.normal(1, 3, size=3)
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert intervals.difference(a, b).ends == pytest.approx(tuple(welch))
    assert intervals.mean(a).ends == pytest.approx(
        tuple(stats.ttest_1samp(a, 0).confidence_interval())
    )


@pytest.mark.parametrize(
    ("interval", "beats", "matches"),
    [
        (Interval(0.3, 0.1), "holds", "holds"),
        (Interval(0.0, 2.0), "undecided", "undecided"),
        (Interval(-3.0, 1.0), "does not hold", "does not hold"),
        (Interval(1.0, 0.5), "holds", "undecided"),
        (Interval(9.0, None), "undecided: one seed", "undecided: one seed"),
    ],
)
def test_the_rules_for_verdicts(interval, beats, matches):
    assert verdicts.above_zero(interval, Column("")).verdict == beats
    assert verdicts.within(interval, 1.0, Column("")).verdict == matches

"""Reports of made-up records, whose tables and verdicts are known beforehand."""

import csv
import dataclasses
import re

import numpy as np
import pytest
from scipy import stats

from bcaps.evaluation import metrics as bcaps_scores
from bcaps.evaluation.svm import SVM
from common.errors import ConfigError
from common.runs import provenance
from common.runs.record import Record
from cvl.config import CVLConfig, KMeansConfig
from cvl.evaluation import kmeans
from cvl.evaluation import metrics as cvl_scores
from cvl.prototypes import Assignment
from experiments import report
from experiments.report import intervals, inventory, verdicts
from experiments.report.intervals import Interval
from experiments.report.results import Results
from experiments.report.tables import Column
from experiments.studies import PAPERS, STUDIES
from experiments.studies.bcaps import protocol as bcaps_study
from experiments.studies.cvl import protocol as cvl_study
from experiments.studies.folder import StudyFolder
from experiments.studies.plan import Plan
from tests.helpers import dataset

DATA = dataset(100, classes=10)
ORIGIN = provenance.describe(DATA, {}) | {"commit": "a" * 40, "dirty": False}
ORIGIN |= {"threads": 1, "device": "CPU", "seconds": 1.0}


def cvl_record(config, random):
    if isinstance(config, KMeansConfig):
        small = dataclasses.replace(config, kmeans_starts=1, tsne_images=0)
        return *kmeans.evaluate(small, DATA), []
    found = Assignment.of([random.random((100, 10, 12))], np.full(100, -1), "activation")
    metrics, arrays = cvl_scores.evaluate(
        CVLConfig(tsne_images=0), DATA, found, found.clusters, lambda v: np.zeros((len(v), 8, 8, 1))
    )
    # The run with the lowest loss is the least accurate, and each ablation costs 10 points.
    accuracy = 0.5 + config.seed / 100 - (config.epochs == cvl_study.ABLATION_EPOCHS) / 10
    scores = {f"accuracy_{rule}": accuracy for rule in cvl_study.RULES}
    row = {f"{name}_{i}": 0.1 for name in ("boost_logit", "mean_rank") for i in range(10)}
    row |= {f"test_{name}": value for name, value in scores.items()}
    history = [{"epoch": epoch + 1, **row} for epoch in range(config.epochs)]
    return metrics | scores | {"loss": 20.0 + config.seed}, arrays, history


def guided_record(config, random):
    metrics, arrays, history = cvl_record(config, random)
    if isinstance(config, CVLConfig):
        accuracy = 0.985 + config.seed / 500 - (not config.warp) / 10
        accuracy -= 0.4 * (config.dataset == "fashion_mnist")
        accuracy += (config.head == "plain") * (config.seed - 1) / 100
        metrics |= {"accuracy_activation": accuracy, "train_accuracy_partition": 0.9}
    return metrics, arrays, history


def bcaps_record(config, random):
    svm = SVM.fit(DATA.train.flat(), DATA.train.labels, 1, 0.01)
    noisy = DATA.test.flat() + random.normal(
        0, 0.1 if config.encoder == "capsule" else 0.2, (100, 64)
    )
    decoded = bcaps_scores.Reconstructed(
        random.random((100, 2)), noisy.reshape(-1, 8, 8, 1), None, None
    )
    metrics, arrays = bcaps_scores.evaluate(config, DATA, decoded, decoded, svm)
    return metrics | {"loss": 1.0, "encoder_parameters": 405_000}, arrays, [{"epoch": 1}]


MAKERS = {"cvl": cvl_record, "bcaps": bcaps_record, "guided": guided_record}


def fill(path, plan, extras=True, commits=()):
    folder, random = StudyFolder(path), np.random.default_rng(0)
    with folder.claim(plan):
        for name, config in plan.configs(extras).items():
            made = MAKERS[plan.study.name](config, random)
            origin = ORIGIN | {"commit": "b" * 40} if name in commits else ORIGIN
            folder.run(name).path.mkdir(parents=True)
            Record(config.model, config.to_dict(), made[0], origin, made[2], made[1]).write(
                folder.run(name).path
            )
    return folder


def rows(folder):
    report.write(folder)
    lines = (folder.path / "report.md").read_text(encoding="utf-8").splitlines()
    return [[cell.strip() for cell in line.strip("|").split(" | ")] for line in lines]


def after(table, title, count=1):
    at = next(i for i, row in enumerate(table) if row[0].startswith(title))
    return table[at : at + count]


@pytest.fixture(autouse=True)
def recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "RECORDED", tmp_path / "recorded")
    return tmp_path / "recorded"


def test_the_cvl_report_picks_by_loss_and_judges_by_the_rules(tmp_path):
    plan = Plan(STUDIES["cvl"])
    table = rows(fill(tmp_path / "study", plan, commits=["mnist-alpha_0.5_0.5-seed2"]))
    assert [row[1:4] for row in after(table, "(0.7, 0.3)", 3)] == [
        ["paper", "63.83", "58.97 ± 3.60"],
        ["ours", "50.00", "52.00 ± 1.58"],
        ["ours − paper", "−13.83", "−6.97"],
    ]
    assert after(table, "without boosting")[0][2:4] == ["42.00 ± 1.58", "−10.00 (−10.00 to −10.00)"]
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
    assert sum("mixes commits" in row[0] for row in table) == 1  # Table 2 alone.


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
    assert after(table, "## Ours: which reading", 7)[-1][:2] == ["B-Caps {8, 64}", "0.541"]
    page = (folder.path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'(?:src|href)="(.{14})', page) == ["data:image/png"] * 8


def test_the_guided_report_judges_its_targets_and_its_parts(tmp_path):
    folder = StudyFolder(tmp_path / "study")
    with folder.claim(Plan(STUDIES["guided"])):
        assert after(rows(folder), "MNIST, mean")[0][-1] == "its runs are not finished"
    table = rows(fill(folder.path, Plan(STUDIES["guided"])))
    assert [row[1:] for row in after(table, "MNIST, mean", 3)] == [
        ["98.90", "98.70: met", "99.30: missed"],
        ["98.50", "98.00: met", "99.00: missed"],
        ["58.90", "62.00: missed", "68.00: missed"],
    ]
    assert after(table, "without warps")[0][-2:] == ["88.70 ± 0.20", "−10.00 (−10.00 to −10.00)"]
    assert after(table, "**The capsules add nothing measurable")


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


def test_a_users_runs_stand_beside_the_recorded_ones_and_their_text_stays_text(tmp_path, recorded):
    fill(recorded / "cvl", Plan(STUDIES["cvl"]), extras=False)
    name = "=1+1 <b>x</b> | $a_b$ ![x](y)"
    folder = fill(tmp_path / "study", Plan(STUDIES["cvl"], True, {"dataset": name}), extras=False)
    sources = [row[1] for row in after(rows(folder), "(0.7, 0.3)", 4)]
    assert sources == ["paper", "recorded", "yours", "yours − paper"]
    page = (folder.path / "report.html").read_text(encoding="utf-8")
    assert "=1+1 &lt;b&gt;x&lt;/b&gt; | $a_b$ ![x](y)" in page
    assert "<b>" not in page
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

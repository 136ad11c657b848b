import csv
import re
import shutil
import subprocess

import pytest
from scipy import stats

from bcaps import BCapsConfig
from common.errors import ConfigError
from common.runs.record import Record
from cvl import CVLConfig
from experiments.report import sweep_report
from experiments.studies.folder import SweepFolder
from experiments.studies.grid import Grid
from tests.helpers import TINY_BCAPS, as_flags, command, refuses, snapshot, succeeds

ORIGIN = {"commit": None, "dirty": None}


def test_a_grid_is_every_combination_with_every_seed():
    vary = ["boosting=true,False", "alpha=0.7:0.3, 1"]
    configs = Grid.of(CVLConfig, vary, 3, {"seed": 4, "epochs": 2}).configs()
    assert len(configs) == 12
    expected = CVLConfig(alpha=(1.0,), boosting=False, seed=6, epochs=2, tsne_images=0)
    assert configs["alpha_1.0-boosting_false-seed6"] == expected
    assert Grid.of(CVLConfig, vary[::-1], 3, {"seed": 4, "epochs": 2}).configs() == configs


def test_an_unset_field_follows_each_encoder():
    configs = Grid.of(BCapsConfig, ["encoder=capsule,dense"], 1, {}).configs().values()
    assert [config.resolved().sampling for config in configs] == [
        "batch_statistics",
        "standard_normal",
    ]


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        (["alpha=0.7,0.3"], "alpha must sum to 1"),
        (["latent_dim=2,3"], "field of cvl"),
        (["routings"], "FIELD=A,B"),
        (["routings=1,x"], "no value 'x'"),
        (["routings=1", "routings=2"], "another flag"),
        (["epochs=1,2"], "another flag"),
        (["seed=1,2"], "--seeds"),
        (["epsilon=1,1.0"], "the same"),
    ],
)
def test_a_bad_grid_is_refused(vary, cause):
    with pytest.raises(ConfigError, match=cause):
        Grid.of(CVLConfig, vary, 2, {"epochs": 3})


def test_the_tables_hold_the_spread_and_students_interval_and_keep_text_as_text(tmp_path):
    name = "=<b>$a_b$ & 5%"
    grid, folder = Grid.of(BCapsConfig, [f"dataset={name},../x"], 3, {}), SweepFolder(tmp_path)
    first, second = grid.cells
    for run, mse in zip(first.configs, (0.01, 0.02, 0.06), strict=True):
        folder.run(run).path.mkdir(parents=True)
        Record("bcaps", {}, {"mse": mse, "loss": 1.0}, ORIGIN, [], {}).write(folder.run(run).path)
    assert not any("/" in run for run in grid.configs())

    markdown = sweep_report.write(
        grid, folder, dict.fromkeys(second.configs, "why"), {}
    ).read_text()

    low, high = stats.ttest_1samp([0.01, 0.02, 0.06], 0).confidence_interval()
    with open(tmp_path / "table.csv") as file:
        row, failed = csv.DictReader(file)
    assert [float(row[f"mse{end}"]) for end in ("", "_low", "_high")] == pytest.approx(
        [0.03, max(low, 0), high]
    )
    assert (row["dataset"], failed["seeds"], failed["mse"]) == (f"'{name}", "0", "")
    sd = stats.tstd([0.01, 0.02, 0.06])
    assert float(row["mse_sd"]) == pytest.approx(sd)
    assert rf"| =\<b\>\$a\_b\$ \& 5% | 3 | 0.0300 ± {sd:.4f} |" in markdown
    assert f"| 0.0000 to {high:.4f} |" in markdown  # No error is negative.
    assert "seed2 failed: why" in markdown
    latex = rf"=\textless{{}}b\textgreater{{}}\$a\_b\$ \& 5\% & 3 & 0.0300 $\pm$ {sd:.4f} &"
    assert latex in (tmp_path / "table.tex").read_text()
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Three rows, whose names hold what LaTeX would run or cannot set."""
    names = r"\input{x}%--#^~[*],Müller 写真 α,plain"
    grid = Grid.of(CVLConfig, [f"dataset={names}"], 2, {"epochs": 3})
    folder = SweepFolder(tmp_path_factory.mktemp("sweep"))
    for cell, score in zip(grid.cells, (0.2, 0.6, 0.4), strict=True):
        for seed, run in enumerate(cell.configs):
            folder.run(run).path.mkdir(parents=True)
            metrics = dict.fromkeys(sweep_report.COLUMNS, score + seed / 10)
            metrics["ari"] = score * seed  # Its lead is not significant.
            metrics["cluster_sizes"] = [5, 5, seed if score == 0.4 else 5]
            Record("cvl", {}, metrics, ORIGIN, [], {}).write(folder.run(run).path)
    sweep_report.write(grid, folder, {}, {})
    return folder.path


def test_the_latex_has_a_caption_and_marks_the_best_of_each_score(swept):
    source = (swept / "table.tex").read_text(encoding="ascii")
    assert re.search(r"\\caption\{CVL, with epochs=3.*standard deviation over seeds", source)
    header, *rows = (line.split(" & ") for line in source.splitlines() if " & " in line)
    bold = [[name for name, c in zip(header, row, strict=True) if "textbf" in c] for row in rows]
    assert bold[0] == ["DBI", "MSE"]
    assert "NMI" in bold[1]
    assert len(bold[1]) == 6 and "ARI" not in bold[1]
    assert bold[2] == []
    differences = (swept / "table.md").read_text("utf-8").partition("from the first row")[2]
    assert "| plain | +20.00 (+20.00 to +20.00) |" in differences


@pytest.mark.parametrize(
    ("sizes", "warning", "is_bold"),
    [
        ([[100, 0, 0]] * 3, "3 of 3 runs collapsed", False),
        ([[95, 3, 2], [40, 30, 30], [40, 30, 30]], "1 of 3 runs collapsed", False),
        ([[50, 50, 0], [50, 50, 0], [40, 30, 30]], "2 of 3 runs left a cluster empty", True),
    ],
)
def test_warnings_show_everywhere_and_a_collapsed_row_is_never_best(
    tmp_path, caplog, monkeypatch, sizes, warning, is_bold
):
    monkeypatch.setattr(sweep_report.plots, "to_png", lambda figure: b"")
    grid, folder = Grid.of(CVLConfig, ["boosting=true,false"], 3, {}), SweepFolder(tmp_path)
    for cell, vrc, each in zip(grid.cells, (10, 90), ([[40, 30, 30]] * 3, sizes), strict=True):
        for run, cluster_sizes in zip(cell.configs, each, strict=True):
            folder.run(run).path.mkdir(parents=True)
            metrics = {"vrc": vrc, "cluster_sizes": cluster_sizes}
            Record("cvl", {}, metrics, ORIGIN, [], {}).write(folder.run(run).path)
    markdown = sweep_report.write(grid, folder, {}, {}).read_text("utf-8")
    latex = (tmp_path / "table.tex").read_text()
    assert ("**" in markdown, "textbf" in latex) == (is_bold, is_bold)
    assert re.search(rf"\| false \|.*{warning}", markdown)
    assert r"false\textsuperscript{(1)}" in latex and rf"{{(1)}} {warning}" in latex
    with open(tmp_path / "table.csv") as file:
        healthy, warned = (row["warnings"] for row in csv.DictReader(file))
    assert not healthy and warned.startswith(warning)
    assert f"With boosting=false, {warning}" in caplog.text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
@pytest.mark.parametrize("name", ["table", "paper"])
def test_the_latex_compiles_alone_and_within_a_paper(swept, name):
    paper = r"\documentclass{article}\begin{document}\input{table}\typeout{goes on}\end{document}"
    (swept / "paper.tex").write_text(paper)
    flags = ["-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"]
    result = subprocess.run(["pdflatex", *flags, name], cwd=swept, capture_output=True, text=True)
    assert f"Output written on {name}.pdf" in result.stdout
    assert "goes on" in result.stdout if name == "paper" else "Overfull" not in result.stdout


def test_the_other_models_flag_and_a_folder_of_other_files_are_refused(tmp_path):
    (tmp_path / "table.csv").write_text("mine")
    flags = ("--dataset=digits", f"--out={tmp_path}")
    refuses(command("sweep", *flags, "--latent_dim=3"), "--latent_dim", "--model=cvl")
    refuses(command("sweep", *flags), "table.csv")
    assert list(snapshot(tmp_path).values()) == [b"mine"]


@pytest.mark.slow
def test_a_users_metric_scores_a_finished_sweep_and_pages_come_only_on_request(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def size(estimator, images, labels):\n"
        "    return {'$z$': estimator.transform(images).shape[1], 'loss': len(labels)}\n"
    )
    flags = [*as_flags(TINY_BCAPS), "--model=bcaps", "--dataset=digits", "--epochs=1", "--seeds=1"]
    flags += ["--vary=latent_dim=2,3", "--train_size=64", "--test_size=30", "--out=sweep"]
    refuses(command("sweep", *flags, "--metric=mine:absent", cwd=tmp_path), "--metric", "absent")
    succeeds(command("sweep", *flags, cwd=tmp_path))
    assert not list(tmp_path.rglob("*.html"))

    succeeds(command("sweep", *flags, "--metric=mine:size", "--pages", cwd=tmp_path))
    assert len(list(tmp_path.rglob("explorer.html"))) == 2
    with open(tmp_path / "sweep" / "table.csv") as file:
        rows = list(csv.DictReader(file))
    assert [(row["own_$z$"], row["own_loss"]) for row in rows] == [("2.0", "30.0"), ("3.0", "30.0")]
    assert float(rows[0]["loss"]) != 30

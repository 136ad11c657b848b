"""The manual's links lead somewhere, its flags exist, and its short examples run."""

import contextlib
import importlib
import re
import shlex
import sys

import numpy as np
import pytest

from bcaps import BCapsConfig
from common.config import Execution
from common.runs import record
from cvl import CVLConfig
from cvl import config as paper
from cvl.config import KMeansConfig
from cvl.guided import config as guided
from experiments import (
    benchmark,
    check_gpu,
    cluster,
    flags,
    predict,
    question,
    rebuild_report,
    reproduce,
    reproduce_photos,
    robustness,
    sample,
    sweep,
)
from experiments.studies.generation import small_sets
from tests.helpers import FIXTURES, ROOT, pictures, write_pictures

PAGES = {path.relative_to(ROOT).as_posix(): path for path in ROOT.glob("docs/*.md")}
PAGES |= {name: ROOT / name for name in ("README.md", "docs/results/README.md")}
PAGES |= {"changes": ROOT / "CHANGELOG.md", "search": ROOT / "docs/results/search/README.md"}
REMOVED = {"use_validation", "reduced_decoding", "recovery_epochs"}  # The changelog names them.
OTHER_PROGRAMS = {"host", "nthreads", "detach", "help", "lifetime", "data"}


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    for defaults in (paper.DEFAULTS, guided.DEFAULTS):
        monkeypatch.setitem(defaults, "min_epoch_size", 0)
        monkeypatch.setitem(defaults, "epochs", 2)


def text(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_and_flags_exist(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text(page)):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
    kinds = [CVLConfig, KMeansConfig, BCapsConfig, Execution, flags.Placement]
    kinds += [module.Options for module in (benchmark, predict, rebuild_report, reproduce, sweep)]
    kinds += [cluster.Options, reproduce_photos.Options]
    kinds += [
        check_gpu.Options,
        sample.Options,
        small_sets.Options,
        question.Options,
        robustness.Options,
    ]
    known = OTHER_PROGRAMS.union(*(kind.names() for kind in kinds))
    known |= REMOVED if page == "changes" else set()
    named = re.findall(r"(?<![-\w])--([a-z]\w+)", text(page))
    assert [name for name in named if not {name, name.removeprefix("no")} & known] == []


@pytest.mark.parametrize("method", ["cvl", "bcaps"])
def test_a_methods_page_names_real_functions_and_every_logged_column(method):
    page = text(f"docs/{method}.md")
    named = re.findall(r"\[`(\w+)`\]\(\.\./(\S+?\.py)\)", page)
    assert len(named) > 10
    for name, path in named:
        assert re.search(rf"(def|class) {name}\b", (ROOT / path).read_text("utf-8")), name
    logged = page.partition("## What is logged")[2].partition("\n## ")[0]
    shown = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| `.*?\|", logged, re.MULTILINE)))
    columns = record.read_history(FIXTURES / "format-2" / method)[0]
    assert set(shown) == {re.sub(r"_\d+$", "_0", name) for name in columns} - {"epoch"}


def test_the_layers_of_the_readme_give_a_score_for_each_class():
    (block,) = (each for each in blocks("README.md", "python") if "DigitCaps" in each)
    exec(block, names := {})
    assert names["classifier"].output_shape == (None, 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("docs/data.md", ["clusters.csv", "runs/photos/gallery.html"]),
        ("docs/guided.md", ["runs/subjects/explorer.html", "subjects.csv"]),
        ("docs/usage.md", ["runs/halves/result.json", "runs/vae/result.json"]),
        ("docs/scaling.md", ["runs/sweep-cvl/table.tex"]),
    ],
)
def test_the_commands_run(page, written, tmp_path, monkeypatch):
    write_pictures(tmp_path / "photos", pictures(12, (40, 50, 3)))
    names = [f"photos/{index:03}.png" for index in range(12)]
    np.savez(
        tmp_path / "embeddings.npz", names=names, vectors=np.random.default_rng(0).random((12, 4))
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("common.backend.devices.configure", lambda threads: None)
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("python -m") and "--dataset=mnist" not in line:  # That one downloads.
            monkeypatch.setattr(sys, "argv", shlex.split(line)[2:])
            with pytest.raises(SystemExit, match=r"^0$"):
                importlib.import_module(sys.argv[0]).main()
    assert all((tmp_path / name).exists() for name in written)


@pytest.mark.slow
def test_the_python_examples_run(tmp_path):
    write_pictures(tmp_path / "photos", pictures(12, (40, 50, 3)))
    names = {}
    with contextlib.chdir(tmp_path):
        for block in (
            each
            for page in ("templates", "layers", "photos", "reference", "data", "extending")
            for each in blocks(f"docs/{page}.md", "python")
        ):
            exec(block, names)
    assert names["decoded"].shape == names["images"].shape
    assert names["model"].output_shape == (None, 10, 16)
    assert names["clusters"].shape == (12,)
    assert "length_loss" in names["clusterer"].history_[0]

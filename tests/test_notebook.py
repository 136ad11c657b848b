"""The notebook runs, shows what it says, and is committed with its pictures."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT


def tour():
    return nbformat.read(ROOT / "examples" / "tour.ipynb", 4)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def check_shows_its_results(notebook):
    drawing = [cell for cell in notebook.cells if re.search(r"^show\(", cell.source, re.M)]
    pictures = [each for each in outputs(notebook) if "image/png" in each.get("data", {})]
    assert len(pictures) == len(drawing) >= 4
    assert [each.text for each in outputs(notebook) if each.get("name") == "stderr"] == []
    text = "".join(each.get("text", "") for each in outputs(notebook))
    assert float(re.search(r"mutual information with the labels: ([\d.]+)", text)[1]) > 0.6
    assert float(re.search(r"ROC curve for the digit 2: ([\d.]+)", text)[1]) > 0.85
    assert "100%" in text


def test_it_is_committed_with_its_results():
    check_shows_its_results(tour())


@pytest.mark.slow
def test_it_runs_without_a_warning(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")  # A user has not set it.
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    client = NotebookClient(tour(), timeout=600, resources={"metadata": {"path": tmp_path}})
    check_shows_its_results(client.execute())

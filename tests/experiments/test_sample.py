import sys

import numpy as np
import pytest
from PIL import Image

import bcaps
from common.data.images import to_bytes
from experiments import sample
from tests.helpers import FIXTURES, snapshot

OLD = FIXTURES / "format-2" / "bcaps"


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*flags):
        monkeypatch.setattr(sys, "argv", ["sample", *flags])
        with pytest.raises(SystemExit) as stop:
            sample.main()
        return stop.value.code

    return run


def test_an_old_model_gets_a_density_and_draws_a_sheet_or_a_folder(command, tmp_path):
    both = "--count=5", "--seed=3"
    assert command(f"--model={OLD}", "--dataset=digits", "--save_model=new.keras", *both) == 0
    (tmp_path / "each").mkdir()
    (tmp_path / "each" / "sample_00004.png").write_text("stale")
    assert command("--model=new.keras", "--out=each", "--overwrite", *both) == 0
    expected = to_bytes(bcaps.load("new.keras").sample(5, 3))[..., 0]
    found = [np.array(Image.open(path)) for path in sorted(tmp_path.glob("each/*"))]
    np.testing.assert_array_equal(found, expected)
    sheet = np.array(Image.open("samples.png"))
    assert sheet.shape == (17, 26)
    np.testing.assert_array_equal(sheet[9:, 9:17], expected[4])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([f"--model={OLD}"], "no density: fit one with --dataset"),
        (["--model=mnist-cvl"], "--model must be B-Caps"),
        (["--model="], "--model must be given"),
        (["--count=0"], "--count must be from 1"),
        (["--out=mine.png"], "--out would overwrite mine.png"),
        (["--out=mine.jpg"], "--out must name a .png file or a folder"),
        (["--save_model=mine.keras"], "--save_model would overwrite"),
        (["--save_model=copy"], "ends in .keras"),
    ],
)
def test_bad_flags_are_refused_and_nothing_is_written(command, tmp_path, flags, words):
    for name in ("mine.png", "mine.keras"):
        (tmp_path / name).write_text("mine")
    before = snapshot(tmp_path)
    assert words in command("--model=mnist-bcaps", *flags)
    assert snapshot(tmp_path) == before

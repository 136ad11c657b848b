"""What differs between machines: memory limits, encodings, back ends, full disks and Windows."""

import resource
import subprocess
from pathlib import Path

import pytest

from common import files
from common.errors import UserError
from experiments.runner import memory, processes
from tests.helpers import ROOT, command, python, refuses, succeeds


@pytest.mark.parametrize(
    ("listing", "limits"),
    [
        ("0::/", {"memory.max": "5000"}),
        (
            "0::/slurm/job/step",
            {"slurm/job/memory.max": "5000", "slurm/job/step/memory.max": "max"},
        ),
        ("3:cpu:/x\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_pool_sees_a_containers_memory_limit(tmp_path, listing, limits):
    assert memory.available(tmp_path) > 5000
    contents = {"proc/self/cgroup": listing} | {f"sys/fs/cgroup/{k}": v for k, v in limits.items()}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory.available(tmp_path) == 5000


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_only_linux_forks(monkeypatch, platform):
    monkeypatch.setattr("sys.platform", platform)
    assert processes.context().get_start_method() == "spawn"


def test_a_file_that_a_reader_holds_on_windows_is_replaced_once_it_lets_go(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 2, Path.replace

    def held(path, target):
        if refusals:
            raise refusals.pop()
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", held)
    files.write_text(tmp_path / "history.csv", "new")
    assert (tmp_path / "history.csv").read_text() == "new"


def test_a_failed_write_names_the_file_and_keeps_the_old_one(tmp_path):
    path, limits = tmp_path / "big.csv", resource.getrlimit(resource.RLIMIT_FSIZE)
    path.write_text("old")
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, limits[1]))
        with pytest.raises(UserError, match=r"cannot write .*big.csv: File too large"):
            files.write_bytes(path, bytes(10**7 + 1))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_help_prints_in_an_encoding_without_greek():
    shown = command("sweep", "--help", env={"PYTHONIOENCODING": "cp1252"}, encoding="cp1252")
    assert "For bcaps: Passes over" in " ".join(succeeds(shown).split())


@pytest.mark.parametrize("module", ["train_cvl", "sweep"])
def test_another_back_end_is_named(tmp_path, module):
    result = command(module, "--dataset=digits", cwd=tmp_path, env={"KERAS_BACKEND": "numpy"})
    refuses(result, "numpy", "KERAS_BACKEND=tensorflow")


def test_make_names_an_unsuitable_python_at_once(tmp_path):
    (newer := tmp_path / "python3.99").write_text("#!/bin/sh\nexit 1\n")
    newer.chmod(0o755)
    words = ["make", "venv", f"PYTHON={newer}", f"VENV={tmp_path / 'venv'}"]
    result = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode
    assert "Python 3.11, 3.12 or 3.13 is needed" in result.stderr
    planned = subprocess.run([*words, "-n", "GPU=1"], cwd=ROOT, capture_output=True, text=True)
    assert '".[dev,gpu]"' in planned.stdout


@pytest.mark.slow
def test_a_studys_own_process_never_starts_tensorflow_and_an_estimator_lets_memory_grow(tmp_path):
    program = """
import os, sys
from experiments import sweep

def tell():
    print("tensorflow" in sys.modules)
    os.environ.pop("TF_FORCE_GPU_ALLOW_GROWTH", None)
    import cvl
    cvl.load("mnist")
    print(os.environ["TF_FORCE_GPU_ALLOW_GROWTH"])

try:
    sweep.main()
finally:
    tell()
"""
    flags = ["--dataset=digits", "--train_size=20", "--epochs=1", "--seeds=1"]
    assert succeeds(python("-c", program, *flags, cwd=tmp_path)).split()[-2:] == ["False", "true"]

"""A sweep on a real Dask scheduler with two workers, all on loopback."""

import contextlib
import csv
import json
import subprocess

import psutil
import pytest

from common.runs.folder import RunFolder
from common.runs.record import Record
from tests.helpers import (
    TINY_BCAPS,
    as_flags,
    command,
    pictures,
    start,
    succeeds,
    wait_for,
    write_pictures,
)

pytestmark = pytest.mark.slow

LOOPBACK = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
SETTINGS = TINY_BCAPS | {"dataset": "photos", "epochs": 100, "batch_size": 4, "threads": 1}
FLAGS = ("--model=bcaps", "--vary=encoder=capsule,dense", "--seeds=1", *as_flags(SETTINGS))
NAMES = ("encoder_capsule-seed0", "encoder_dense-seed0")


@pytest.fixture
def cluster(tmp_path_factory):
    """The scheduler's address and the workers, which stand in another folder than the client."""
    folder = tmp_path_factory.mktemp("cluster")
    contact = folder / "scheduler.json"
    with contextlib.ExitStack() as stack:

        def launch(*arguments):
            process = start("-m", "dask", *arguments, *LOOPBACK, cwd=folder, **QUIET)
            stack.enter_context(process), stack.callback(process.kill)
            return process

        launch("scheduler", "--port=0", f"--scheduler-file={contact}")
        wait_for(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        yield address, [launch("worker", address, "--nthreads=1", "--no-nanny") for _ in range(2)]


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_killed_workers_and_clients_lose_nothing_and_give_the_local_records(cluster, tmp_path):
    address, workers = cluster
    write_pictures(tmp_path / "photos", pictures(8))
    flags = (*FLAGS, f"--scheduler={address}", "--out=far")
    runs = [RunFolder(tmp_path / "far" / "runs" / name) for name in NAMES]

    with start("-m", "experiments.sweep", *flags, cwd=tmp_path, **QUIET) as client:

        def training():
            """A worker with its child, once that is in the middle of a run."""
            for worker in workers:
                for child in psutil.Process(worker.pid).children():
                    opened = {file.path for file in child.open_files()}
                    for run in runs:
                        if str(run.path / ".lock") in opened and run.epochs_done() >= 2:
                            return worker, child, run
            assert client.poll() is None
            return None

        worker, orphan, victim = wait_for(training)
        worker.kill()
        wait_for(lambda: not alive(orphan))
        lost_at = victim.epochs_done()
        assert not victim.finished
        wait_for(lambda: victim.epochs_done() > lost_at)  # The other worker has taken it up.
        client.kill()
    succeeds(command("sweep", *flags, cwd=tmp_path))
    succeeds(command("sweep", *FLAGS, "--jobs=2", "--out=near", cwd=tmp_path))

    for name in NAMES:
        far, near = (Record.read(tmp_path / out / "runs" / name) for out in ("far", "near"))
        assert far.metrics == near.metrics
        log = (tmp_path / "far" / "logs" / f"{name}.log").read_text()
        assert log.count(" Epoch ") <= SETTINGS["epochs"] + 1
        assert log.count("Resuming after") == (name == victim.path.name)
    with open(tmp_path / "far" / "table.csv") as file:
        assert [row["encoder"] for row in csv.DictReader(file)] == ["capsule", "dense"]


def test_a_bad_address_is_named(tmp_path):
    result = command("sweep", "--dataset=digits", "--scheduler=no://127.0.0.1:1", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: --scheduler cannot be reached")

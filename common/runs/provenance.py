"""Which code and machine gave a result."""

import contextlib
import importlib.metadata
import json
import platform
import subprocess
from pathlib import Path
from typing import Any

import joblib

from common.data.images import Dataset

DISTRIBUTION = "variational-capsules"
ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("bcaps", "common", "cvl", "experiments", "grouping")


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(ROOT), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def source() -> dict[str, Any]:
    """Returns the commit of this checkout, or of the git URL that pip installed.

    None for a wheel.
    """
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        if (ROOT / ".git").exists():
            changed = _git("status", "--porcelain", "--", *PACKAGES)
            return {"commit": _git("rev-parse", "HEAD"), "dirty": bool(changed)}
    with contextlib.suppress(importlib.metadata.PackageNotFoundError, KeyError):
        origin = importlib.metadata.distribution(DISTRIBUTION).read_text("direct_url.json")
        return {"commit": json.loads(origin or "{}")["vcs_info"]["commit_id"], "dirty": False}
    return {"commit": None, "dirty": None}


def versions() -> dict[str, str]:
    installed = {"python": platform.python_version()}
    for name in (DISTRIBUTION, "tensorflow", "jax", "keras", "numpy", "scikit-learn"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            installed[name] = importlib.metadata.version(name)
    return installed


def hardware() -> dict[str, Any]:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": _processor(),
        "cores": joblib.cpu_count(),
    }


def describe(data: Dataset, began: dict[str, Any]) -> dict[str, Any]:
    """Returns the provenance of a run.

    One that `began` on other code is dirty: no one commit gave it.
    """
    code = source()
    if began and (began.get("dirty") or began.get("commit") != code["commit"]):
        code["dirty"] = True
    return {
        **code,
        "versions": versions(),
        "hardware": hardware(),
        "data_hash": data.digest,
        "image_shape": list(data.train.shape),
        "train_images": len(data.train),
        "test_images": len(data.test),
        "scored_on": "test" if data.held_out else "train",
    }


def of_scoring_alone(training: dict[str, Any]) -> dict[str, Any]:
    """Returns the code behind a run whose training had ended, perhaps at another commit."""
    code, trained_at = source(), training.get("training_commit", training.get("commit"))
    other = {} if trained_at == code["commit"] else {"training_commit": trained_at}
    return code | other | {"dirty": training.get("dirty") or code["dirty"]}


def _processor() -> str:
    with contextlib.suppress(OSError):  # On Linux, platform.processor() gives no model.
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()

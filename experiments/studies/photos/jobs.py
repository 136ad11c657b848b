"""Lists the jobs of the study of groupings. One job measures all seeds of one data set.

One more job measures the mixtures, which join several sets of photographs as a real library does.
"""

import functools
import itertools
import time
from pathlib import Path
from typing import Any

from common.backend import devices
from common.errors import ConfigError
from common.runs import provenance
from common.runs.record import Record
from experiments.runner import Job
from experiments.studies.folder import StudyFolder


def data_sets(data_dir: Path | None) -> dict[str, Path | None]:
    """Returns the path of each set by its name. scikit-learn's digits need none."""
    paths = [*data_dir.glob("photos/[!.]*/"), *data_dir.glob("suite/*.npz")] if data_dir else []
    if data_dir and not paths:
        raise ConfigError("data_dir", "must hold photos/ with a folder for each set, or suite/")
    named = {path.name.removesuffix(".npz"): path.absolute() for path in sorted(paths)}
    return {**named, "digits": None}


def mixtures(names: list[str]) -> dict[str, tuple[str, ...]]:
    """Returns the parts of each mixture by its name: every pair, all sets but one, and all."""
    sizes = sorted(size for size in {2, len(names) - 1, len(names)} if size >= 2)
    chosen = (parts for size in sizes for parts in itertools.combinations(names, size))
    return {"+".join(parts): parts for parts in chosen}


def _lacking(name: str, seeds: int, folder: StudyFolder) -> list[int]:
    return [seed for seed in range(seeds) if not folder.run(f"{name}-seed{seed}").finished]


def _record(name: str, data: Any, seeds: int, folder: StudyFolder, cores: int) -> None:
    from experiments.studies.photos import trials

    for seed in _lacking(name, seeds, folder):
        start, target = time.perf_counter(), folder.run(f"{name}-seed{seed}").path
        metrics = trials.measure(data, seed)
        config = {"dataset": name, "seed": seed, "kind": data.kind}
        origin = provenance.source() | {
            "versions": provenance.versions(),
            "hardware": provenance.hardware(),
            "threads": cores,
            "seconds": round(time.perf_counter() - start, 1),
        }
        target.mkdir(parents=True, exist_ok=True)
        Record("grouping", config, metrics, origin, [], {}).write(target)


def _measure(
    sets: dict[str, Path | None],
    seeds: int,
    backbone: str,
    folder: StudyFolder,
    cores: int,
    _: str | None,
) -> None:
    """Measures a single set, or else the mixtures of several."""
    devices.configure(cores)
    from experiments.studies.photos import trials

    caches = folder.path / "embeddings"
    data = {name: trials.read(path, backbone, caches / name) for name, path in sets.items()}
    mixed = mixtures(list(sets)) or {name: (name,) for name in sets}
    for name, parts in mixed.items():
        _record(name, trials.joined([data[part] for part in parts]), seeds, folder, cores)


def missing(
    sets: dict[str, Path | None], seeds: int, backbone: str, folder: StudyFolder
) -> list[Job]:
    folder, jobs = StudyFolder(folder.path.absolute()), []
    pictures = {name: path for name, path in sets.items() if path and path.is_dir()}
    for name, path in sets.items():
        if lacking := _lacking(name, seeds, folder):
            work = functools.partial(_measure, {name: path}, seeds, backbone, folder)
            cost = 10 * len(lacking) + 100 * (name in pictures)
            jobs.append(Job(name, work, folder.log(name), cost, trains=name in pictures))
    if count := sum(len(_lacking(name, seeds, folder)) for name in mixtures(list(pictures))):
        # It waits for the sets of pictures, whose embeddings it reads.
        work = functools.partial(_measure, dict(pictures), seeds, backbone, folder)
        jobs.append(Job("mixtures", work, folder.log("mixtures"), 10 * count, tuple(pictures)))
    return jobs

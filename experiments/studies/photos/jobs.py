"""Lists the jobs of the study of groupings. One job measures all seeds of one data set."""

import functools
import time
from pathlib import Path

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


def _measure(
    name: str,
    path: Path | None,
    seeds: list[int],
    backbone: str,
    folder: StudyFolder,
    cores: int,
    _: str | None,
) -> None:
    devices.configure(cores)
    from experiments.studies.photos import trials

    data = trials.read(path, backbone, folder.path / "embeddings" / name)
    for seed in seeds:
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


def missing(
    sets: dict[str, Path | None], seeds: int, backbone: str, folder: StudyFolder
) -> list[Job]:
    folder, jobs = StudyFolder(folder.path.absolute()), []
    for name, path in sets.items():
        if lacking := [n for n in range(seeds) if not folder.run(f"{name}-seed{n}").finished]:
            work = functools.partial(_measure, name, path, lacking, backbone, folder)
            has_pictures = bool(path and path.is_dir())
            cost = 10 * len(lacking) + 100 * has_pictures
            jobs.append(Job(name, work, folder.log(name), cost, trains=has_pictures))
    return jobs

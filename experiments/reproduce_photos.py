"""Runs our study of capsules-cluster, beside k-means, Ward and UMAP with HDBSCAN.

Each folder in DATA_DIR/photos is a set, with a folder for each class. The same command resumes.

python -m experiments.reproduce_photos --data_dir=DIR --out=runs/photos
"""

import dataclasses
import importlib.util
import logging
from pathlib import Path
from typing import Any

from common.config import POSITIVE, Rule, Settings, option, same_option
from common.errors import ConfigError, UserError
from cvl.photos.config import DEFAULT_BACKBONE, VectorConfig
from experiments import console, flags

log = logging.getLogger(__package__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    data_dir: str | None = option(None, "Holds photos/. Unset: the tables alone are measured.")
    out: str = option("runs/photos", "The study's folder.", Rule(bool, "a path"))
    seeds: int = option(5, "Runs of each set.", POSITIVE)
    backbone: str | None = same_option(VectorConfig, "backbone")


def _reproduce(values: Any) -> None:
    options = flags.read(values, Options)
    if not importlib.util.find_spec("umap"):
        raise UserError("the study compares with UMAP: pip install umap-learn")
    root = Path(options.data_dir or "").expanduser() / "photos"
    if not (sets := sorted(root.glob("[!.]*/")) if options.data_dir else []) and options.data_dir:
        raise ConfigError("data_dir", f"must hold photos/ with a folder for each set, as in {root}")
    from common import files
    from common.runs import provenance
    from cvl.photos import folder, sources
    from experiments.studies.photos import report, trials

    out, found = Path(options.out).expanduser(), {}
    config = VectorConfig(preset="vectors", backbone=options.backbone or DEFAULT_BACKBONE)
    if any(out.glob("[!.]*")) and not (out / "embeddings").is_dir() and not report.read(out):
        raise UserError(f"{out} is not empty and holds no such study: choose another folder")
    with files.locked(out):
        for path in sets:
            with folder.claimed(kept := out / "embeddings" / path.name):
                found[path.name] = source = sources.read(path, config, kept)
            if not source.labels or not all(source.labels):
                raise UserError(f"{path} must have each picture in a folder of its class")
        found |= trials.tables()
        origin = provenance.source() | {
            "versions": provenance.versions(),
            "hardware": provenance.hardware(),
        }
        (out / "runs").mkdir(exist_ok=True)
        for name, seed in ((name, seed) for seed in range(options.seeds) for name in found):
            if not (path := out / "runs" / f"{name}-seed{seed}.json").exists():
                log.info("Measuring %s", path.stem)
                scores = trials.measure(name, found, dataclasses.replace(config, seed=seed))
                facts = {"set": name, "seed": seed, "photographs": found[name].palettes is not None}
                facts["backbone"] = config.backbone
                files.write_json(path, facts | scores | {"provenance": origin})
        files.write_text(out / "report.md", report.markdown(report.read(out)))
    print(out / "report.md")


def main() -> None:
    console.command(__doc__, [Options], _reproduce)


if __name__ == "__main__":
    main()

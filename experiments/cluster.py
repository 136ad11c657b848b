"""Groups a folder of pictures by subject, or the rows of a .npy, .npz or CSV file. It is ours.

It writes clusters.csv, gallery.html and a model for experiments.predict. Run again with the same
--out, it embeds only the pictures that are new.

capsules-cluster ~/photos --out=groups
"""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any

from common.config import Execution, Rule, Settings, one_of, option, same_option
from common.errors import ConfigError
from cvl.photos.config import DEFAULT_BACKBONE, MOST_CLUSTERS, VectorConfig
from experiments import console, flags

log = logging.getLogger(__package__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    dataset: str | None = option(None, "The pictures or vectors. It needs no flag's name.")
    out: str | None = option(
        None, "The folder to write. Unset: runs/clusters-NAME.", Rule(bool, "a path")
    )
    num_clusters: int | None = option(
        None,
        "How many. Unset: it is found.",
        Rule(lambda m: 2 <= m <= MOST_CLUSTERS, f"from 2 to {MOST_CLUSTERS}"),
    )
    folders: str | None = option(
        None, "Also write a folder for each cluster, within --out.", one_of("copies", "links")
    )
    labels: str | None = option(
        None, "A CSV of names and labels, which only score. Unset: any class folders."
    )
    label_column: str | None = option(
        None, "A table's labels: first, last, or a name in its header. Unset: one named label."
    )
    backbone: str | None = same_option(VectorConfig, "backbone")
    method: str | None = same_option(VectorConfig, "method")
    starts: int | None = same_option(VectorConfig, "starts")
    seed: int = same_option(VectorConfig, "seed")
    scheduler: str | None = option(
        None, "The workers of this Dask scheduler share the embedding.", Rule(bool, "an address")
    )
    limits: bool = same_option(Execution, "limits")


def _config(options: Options, pictures: bool) -> VectorConfig:
    for name in ("label_column",) if pictures else ("backbone", "folders", "scheduler"):
        if getattr(options, name):
            raise ConfigError(name, f"is for {'a table' if pictures else 'pictures'} alone")
    given = {name: getattr(options, name) for name in VectorConfig.names() & Options.names()}
    given["backbone"] = (options.backbone or DEFAULT_BACKBONE) if pictures else None
    return VectorConfig(preset="vectors", **{k: v for k, v in given.items() if v is not None})


def _cluster(values: Any) -> None:
    options = flags.read(values, Options)
    if not options.dataset:
        raise ConfigError("dataset", "must be given: a folder of pictures, or a file of vectors")
    from common.data import vectors
    from cvl.evaluation import scores
    from cvl.photos import export, folder, sources
    from experiments.runner import cluster

    origin = Path(str(sources.path_of(options.dataset)))
    config = _config(options, sources.holds_pictures(origin))
    out = Path(options.out or f"runs/clusters-{origin.resolve().stem}").expanduser()
    labels = sources.path_of(options.labels)
    with contextlib.ExitStack() as stack:
        stack.enter_context(folder.claimed(out))
        mapper = stack.enter_context(cluster.mapper(options.scheduler))
        source = sources.read(origin, config, out, mapper, options.limits)
        if labels:
            source = dataclasses.replace(source, labels=vectors.labels_for(source.names, labels))
        from cvl.photos import estimator

        found = estimator.group(source, config, find_count=not options.num_clusters)
        result = folder.write(out, source, found, origin)
        if options.folders and source.paths and source.digests:
            print(export.write(source.paths, source.digests, found.clusters, out, options.folders))
    if empty := scores.empty_clusters(result["cluster_sizes"]):
        log.warning("%s", empty)
    summary = "Sizes: {cluster_sizes}. Duplicates: {duplicates}. Files skipped: {skipped}"
    log.info("%s", summary.format(**result))
    if result["metrics"]:
        log.info(
            "%s",
            "By the labels: accuracy {accuracy:.1%}, AMI {ami:.3f}".format(**result["metrics"]),
        )
    print(out / folder.TABLE, out / folder.GALLERY, sep="\n")


def main() -> None:
    console.command(__doc__, [Options], _cluster, positional="dataset")


if __name__ == "__main__":
    main()

"""Groups a folder of pictures by subject, or the rows of a table or an array. This is ours.

It writes clusters.csv, gallery.html and a model for experiments.predict. Run again with the same
--out, it embeds only the pictures that are new.

capsules-cluster ~/photos --out=groups
"""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from common.config import Execution, Rule, Settings, one_of, option, same_option
from common.errors import ConfigError
from experiments import console, flags
from grouping.config import DEFAULT_BACKBONE, MOST_CLUSTERS, GroupingConfig

log = logging.getLogger(__package__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    dataset: str | None = option(
        None, "The pictures or vectors. It can be given without --dataset=."
    )
    out: str | None = option(
        None, "The folder to write. Unset: runs/clusters-NAME.", Rule(bool, "a path")
    )
    num_clusters: int | None = option(
        None,
        "The number of groups. Unset: chosen automatically.",
        Rule(lambda m: 2 <= m <= MOST_CLUSTERS, f"from 2 to {MOST_CLUSTERS}"),
    )
    folders: str | None = option(
        None, "Also write a folder for each cluster, within --out.", one_of("copies", "links")
    )
    labels: str | None = option(
        None, "A CSV of names and labels, which only score. Unset: any class folders."
    )
    label_column: str | None = option(
        None,
        "The column of a table that holds labels: its name, first, last or none. Unset: detected.",
    )
    ignore_columns: tuple[str, ...] | None = same_option(GroupingConfig, "ignore_columns")
    corrections: str | None = option(
        None, "The CSV that the gallery saves, or your own with source and group. It is remembered."
    )
    picture_size: int | None = same_option(GroupingConfig, "picture_size", None)
    bfloat16: bool | None = same_option(GroupingConfig, "bfloat16")
    backbone: str | None = same_option(GroupingConfig, "backbone")
    method: str | None = same_option(GroupingConfig, "method")
    starts: int | None = same_option(GroupingConfig, "starts")
    seed: int = same_option(GroupingConfig, "seed")
    scheduler: str | None = option(
        None, "The workers of this Dask scheduler share the embedding.", Rule(bool, "an address")
    )
    limits: bool = same_option(Execution, "limits")


def _config(options: Options, pictures: bool) -> GroupingConfig:
    for_pictures = "backbone", "folders", "scheduler", "picture_size", "bfloat16"
    for name in ("label_column", "ignore_columns") if pictures else for_pictures:
        if getattr(options, name):
            raise ConfigError(name, f"applies only to {'a table' if pictures else 'pictures'}")
    given = {name: getattr(options, name) for name in GroupingConfig.names() & Options.names()}
    given["backbone"] = (options.backbone or DEFAULT_BACKBONE) if pictures else None
    return GroupingConfig(**{k: v for k, v in given.items() if v is not None})


def _cluster(values: Any) -> None:
    options = flags.read(values, Options)
    if not options.dataset:
        raise ConfigError("dataset", "must be given: a folder of pictures, or a file of vectors")
    from experiments.runner import cluster
    from grouping import fitting
    from grouping.inputs import sources
    from grouping.output import folder

    origin = Path(str(sources.path_of(options.dataset)))
    config = _config(options, sources.holds_pictures(origin))
    out = Path(options.out).expanduser() if options.out else folder.default_for(origin)
    with cluster.mapper(options.scheduler) as mapper:
        summary = fitting.fit(
            origin,
            config,
            options.num_clusters,
            out,
            limits=options.limits,
            labels=sources.path_of(options.labels),
            corrections_file=sources.path_of(options.corrections),
            folders=options.folders,
            mapper=mapper,
        ).summary
    log.log(
        logging.INFO if summary["clear_structure"] else logging.WARNING, "%s", summary["summary"]
    )
    counts = "Sizes: {cluster_sizes}. Duplicates: {duplicates}. Files skipped: {skipped}."
    log.info("%s", counts.format(**summary))
    written = [summary.get("exported"), out / folder.TABLE, out / folder.GALLERY]
    print(*filter(None, written), sep="\n")


def main() -> None:
    console.command(__doc__, [Options], _cluster, positional="dataset")


if __name__ == "__main__":
    main()

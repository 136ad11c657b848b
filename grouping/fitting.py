"""Makes a grouping from start to end: it reads the input, clusters it, and writes the result."""

import contextlib
import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from common import backend
from grouping import stages
from grouping.config import GroupingConfig
from grouping.inputs import sources
from grouping.output import folder
from grouping.pictures import backbone
from grouping.pictures.cache import DATABASE, EmbeddingCache, Mapper
from grouping.review import lines
from grouping.review.corrections import Corrections
from grouping.review.identity import Identities

# Between the many short products on so few numbers, the threads of BLAS wait busily, and take the
# cores from those that search for neighbours.
FEW_NUMBERS = 1_000_000
_thread_pools = functools.cache(ThreadpoolController)


class Fitted(NamedTuple):
    source: sources.Source
    result: stages.Grouping
    summary: Any  # The content of clusters.json, or None if no folder was written.


def fit(
    X: Any,
    config: GroupingConfig,
    count: int | None,
    out: Path | None = None,
    *,
    limits: bool = True,
    labels: Path | None = None,
    corrections_file: Path | None = None,
    folders: str | None = None,
    mapper: Mapper = map,
) -> Fitted:
    """Clusters X into `count` clusters, or finds their number.

    With a folder `out`, it keeps the embeddings there and writes the result. `labels` only score
    that result, and `folders` adds a folder of copies or links for each cluster.
    """
    origin, summary = sources.path_of(X), None
    new_lines = lines.read(corrections_file) if corrections_file else []
    network = None
    if config.backbone:
        config = config.filled({"bfloat16": backbone.has_bfloat16()})
        network = backbone.loaded(str(config.backbone), config.picture_size, config.bfloat16)
        config = dataclasses.replace(config, backbone=network.name)
    with contextlib.ExitStack() as stack:
        if out:
            stack.enter_context(folder.claimed(out, origin, [labels, corrections_file]))
        has_cache = out and (network or (out / DATABASE).exists())
        cache = stack.enter_context(EmbeddingCache.opened(out if has_cache else None))
        if network:
            source = sources.of_pictures(X, config, network, cache, mapper)
        else:
            source = sources.of_numbers(X, config, limits)
        source = source.with_labels(labels) if labels else source
        identities = Identities(source)
        corrections = Corrections.stored_in(out, identities)
        if count:
            corrections.make_way_for(count)
        corrections.add(new_lines, identities)
        duplicates = source.duplicates(cache.comparisons)
        backend.current()
        digest = network.digest if network else None
        if source.vectors.size <= FEW_NUMBERS:
            stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        result = stages.group(source, duplicates, config, count, digest, corrections)
        if out:
            summary = folder.write(out, identities, result, corrections, count, origin, folders)
            cache.forget_others()
    return Fitted(source, result, summary)

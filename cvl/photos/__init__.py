"""Opens the groupings that are stored under CVL's names. Nothing else in `cvl` imports `grouping`.

Up to format 3, a grouping was a `CVLClusterer`, and its files name this package.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any


def is_grouping(description: Mapping[str, Any]) -> bool:
    """Tells whether a stored model is that of a grouping. No other config has a method."""
    return "method" in description["config"]


def is_pickled_grouping(state: Mapping[str, Any]) -> bool:
    """Tells whether a pickled `CVLClusterer` holds a grouping, or was set up to make one."""
    if "model_" in state:
        return is_grouping(state["model_"][0])
    if "backbone" not in state:  # Format 1 had no groupings, and format 4 has no such parameter.
        return False
    asks_for_graph = state["n_clusters"] == "auto" or state["preset"] == "vectors"
    return bool(state.get("_vectors") or state["backbone"] or asks_for_graph)


def load(path: Path) -> Any:
    from grouping import estimator

    return estimator.load(path)


def model_of(description: Mapping[str, Any]) -> Any:
    from grouping import estimator

    return estimator.model_of(description)


def unpickle(clusterer: Any, state: Mapping[str, Any]) -> None:
    """Turns the `CVLClusterer` that pickle has just made into the stored `GraphClusterer`."""
    from grouping import estimator, migrate

    clusterer.__class__ = estimator.GraphClusterer
    clusterer.__setstate__(migrate.pickled_clusterer(state))

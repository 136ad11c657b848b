"""Opens the groupings that earlier releases stored. Current data passes through unchanged."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any

from common.runs import migrate

# These were parameters of `CVLClusterer`, and are settings of a `GraphClusterer`.
_SETTINGS = (
    "epochs",
    "alpha",
    "batch_size",
    "learning_rate",
    "image_shape",
    "image_size",
    "pixel_max",
)
_PARAMETERS = ("n_clusters", "backbone", "folder", "random_state", "limits")


def model(description: Mapping[str, Any]) -> dict[str, Any]:
    """Migrates a model's description. Format 2 took vectors for images of one pixel."""
    description = migrate.model("cvl", description)
    if description["format"] <= 2:
        description["image_shape"] = description["image_shape"][-1:]
    return description


def grouping_input(marker: Mapping[str, Any]) -> str | None:
    """Returns the path that a grouping was made from. Format 2 has it only in the config."""
    return marker.get("input") or (marker["config"] or {}).get("dataset")


def corrections(
    stored: Mapping[str, Any], present: Iterable[tuple[str, str, str]]
) -> Mapping[str, Any]:
    """Migrates corrections.json. Format 3 has no names, but one group for all rows of a content.

    `present` has the name, the content's hash and the fingerprint of each row of the input. Where
    the input lacks a content, its hash stands in for the name and the fingerprint.
    """
    if stored["format"] > 3:
        return stored
    holders, groups, kept = collections.defaultdict(list), stored["groups"], stored["kept"]
    for name, key, fingerprint in present:
        holders[key].append((name, fingerprint))
    lines = []
    for key in [*(key for key in groups if key not in kept), *kept]:  # The latest choice is last.
        rows = holders.get(key) or [(kept.get(key, key), f"{key[:16]}-")]
        chosen = next((name for name, _ in rows if name == kept.get(key)), rows[0][0])
        for name, fingerprint in rows:
            line = {"source": name, "group": groups.get(key, ""), "fingerprint": fingerprint}
            lines.append(line | {"keep": key in kept and name == chosen})
    for row in stored["unmatched"]:
        keep = row.get("keep", "").lower() in ("yes", "true", "1", "x")
        lines.append({"source": row["source"], "group": row["group"], "keep": keep})
    return {"lines": lines}


def pickled_clusterer(state: Mapping[str, Any]) -> dict[str, Any]:
    """Turns the state of a `CVLClusterer` that was a grouping into that of a `GraphClusterer`.

    Format 2 kept the fit in the estimator itself, and format 3 in an object that it held.
    """
    fit = vars(state["_vectors"]) if state.get("_vectors") else state
    fitted = {name: value for name, value in fit.items() if name.endswith("_")}
    for name in ("history_", "n_features_in_"):
        fitted.pop(name, None)
    settings = {name: state[name] for name in _SETTINGS if state[name] is not None}
    settings |= state["settings"] or {}
    return {name: state[name] for name in _PARAMETERS} | {"settings": settings or None} | fitted

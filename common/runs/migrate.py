"""Opens what earlier releases stored. `grouping` has its own migrations beside these.

Every function leaves data in the current format unchanged, so a reader can always call it.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from common.config import PUBLIC_DATA

# Formats 1 and 2 saved every preset of CVL under one Keras name, and format 1 named no model.
KERAS_NAMES = {"variational_capsules>CVL": "cvl", "variational_capsules>BCaps": "bcaps"}

_CVL_FORMAT_1 = {
    "min_epoch_size": 0,
    "strides": (2, 2, 2),
    "routings": 3,
    "encoder_start": "drawn",
    "decoder_start": "grey",
    "pixel_reduction": "sum",
    "capsule_reduction": "sum",
}
_BCAPS_FORMAT_1 = {"epochs": 100, "learning_rate": 1e-3, "min_epoch_size": 0}
_READER_FLAGS = ("reduced_decoding", "use_validation")


def defaults(version: int, model: str, config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the defaults of that format which differ from today's, for a config of `model`.

    A run, a study or a sweep keeps them, so the command that began it can finish it.
    """
    old: dict[str, Any] = {}
    if version <= 3 and model == "bcaps":
        old["final_statistics"] = False
    if version <= 3 and (config.get("routing") in ("em", "variational") or config.get("model_fn")):
        old["absolute_activations"] = True
    if version == 3 and config.get("dataset") not in PUBLIC_DATA:  # Those have no profiles.
        old["reader_omits"] = ("profiles_named_srgb",)
    if version <= 2:
        old["reader_omits"] = (*(_READER_FLAGS if version == 1 else ()), "colour_profiles")
        if model == "cvl":
            old["prototype_floor"] = 0.0
        if model == "bcaps":
            old |= {"reading": "mixed", "statistics_debias": config.get("reading") != "code"}
    if version == 1 and model == "cvl":
        old |= _CVL_FORMAT_1
        if config.get("preset") == "guided":
            del old["min_epoch_size"]
    if version == 1 and model == "bcaps":
        old |= _BCAPS_FORMAT_1
    return old


def _config(version: int, model: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Gives each field that the stored config lacks the value that keeps the old behaviour."""
    config = dict(stored)
    config.pop("recovery_epochs", None)
    omitted = [name for name in _READER_FLAGS if not config.pop(name, False)]
    if version <= 2:
        config.setdefault("reader_omits", [*omitted, "colour_profiles"])
    # Some fields were added while format 2 was current, so format 1 has the values for any gap.
    return defaults(1, model, config) | config


def migrate(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Brings a run's config.json or result.json, or a model's description, up to date.

    The result keeps the number of its original "format".
    """
    stored = dict(stored)
    if stored["format"] == 3:
        old = defaults(3, stored["model"], stored["config"])
        omitted = stored["config"].get("reader_omits") or old.get("reader_omits")
        stored["config"] = old | stored["config"] | {"reader_omits": omitted}
    if stored["format"] <= 2:
        stored["config"] = _config(stored["format"], stored["model"], stored["config"])
        if "image_shape" in stored:  # It describes a model.
            stored.setdefault("fitted", stored.pop("notes", {}))
    return stored


def defaults_of_run(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what the unset fields of a migrated run became, where that differs from today."""
    version, model, config = stored["format"], stored["model"], stored["config"]
    if model == "bcaps" and "small_set_rate" not in config:  # It had no defaults for small sets.
        version = 1
    return defaults(version, model, config) | {"reader_omits": config["reader_omits"]}


def overrides(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the flags of a stored study, without those that no longer exist."""
    removed = ("recovery_epochs", *_READER_FLAGS)
    return {name: value for name, value in stored.items() if name not in removed}


def model(name: str, description: Mapping[str, Any]) -> dict[str, Any]:
    """Migrates what a model's `get_config` gave. Format 1 did not name the paper there."""
    return migrate({"model": name, **description})


def checkpoint(arrays: Mapping[str, np.ndarray], names: Iterable[str]) -> dict[str, np.ndarray]:
    """Names the variables of a checkpoint. Format 1 numbered them, in the order of `names`."""
    if "variable_0" in arrays:
        return dict(zip(names, arrays.values(), strict=False))
    return dict(arrays)


def partition_in_checkpoint(arrays: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """Returns the partition that a guided run of format 1 kept after its last variable."""
    return list(arrays.values())[-1] if "variable_0" in arrays else None

"""Lets a package export names that are imported on first use.

Importing TensorFlow takes seconds, and configs, flags and reports do not need it.
"""

import importlib
from collections.abc import Callable
from typing import Any

from common import backend


def exports(package: str, modules: dict[str, str]) -> Callable[[str], Any]:
    """Returns a package's `__getattr__`, given the module that defines each name."""

    def resolve(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if modules[name].endswith(".estimator"):  # A notebook would show them in red.
            backend.hide_notices()
        return getattr(importlib.import_module(modules[name]), name)

    return resolve

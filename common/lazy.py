"""Lets a package export names that are imported on first use.

Importing TensorFlow takes seconds, and configs, flags and reports do not need it.
"""

import importlib
from collections.abc import Callable
from typing import Any


def exports(package: str, modules: dict[str, str]) -> Callable[[str], Any]:
    """Returns a package's `__getattr__`, given the module that defines each name."""

    def resolve(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(modules[name]), name)

    return resolve

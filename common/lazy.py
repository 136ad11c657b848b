"""Package exports that import on first use, so that configs and reports never load TensorFlow."""

import importlib
from collections.abc import Callable
from typing import Any


def exports(package: str, modules: dict[str, str]) -> tuple[list[str], Callable[[str], Any]]:
    """Returns a package's `__all__` and `__getattr__`, given the module of each public name."""

    def resolve(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(modules[name]), name)

    return sorted(modules), resolve

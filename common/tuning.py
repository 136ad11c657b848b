"""Lets a tuned form run in place of an equation, but only while that equation is unedited.

A *tuned form* computes the same values and gradients as an equation, in a faster order. Each
package's `fingerprints.json` holds a hash of the code that its tuned forms were written for. Once
that code is edited, replaced or overridden, the equation runs as it is written. A hash also sees an
edit that a trial on a small input would miss, such as a clipped value or a stopped gradient.
Comments, docstrings and layout do not count.
"""

import ast
import functools
import hashlib
import importlib.resources
import inspect
import json
import logging
import pkgutil
import textwrap
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable)
TABLE = "fingerprints.json"
DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)
PACKAGES = ("bcaps", "common", "cvl")

_equations: dict[Callable, Callable] = {}  # The equation behind each function that `tuned` made.


def tuned(form: str) -> Callable[[Function], Function]:
    """Decorates an equation that has a tuned form, which is named as "module:function".

    The form takes the same arguments. It returns `NotImplemented` where it does not fit, and it
    asks `unedited` about every other function whose work it takes over.
    """

    def decorate(equation: Function) -> Function:
        @functools.wraps(equation)
        def either(*args: Any, **kwargs: Any) -> Any:
            result = _imported(form)(*args, **kwargs) if unedited(equation) else NotImplemented
            return equation(*args, **kwargs) if result is NotImplemented else result

        _equations[either] = equation
        return cast(Function, either)

    return decorate


def unedited(*parts: Any) -> bool:
    """Tells whether these functions, methods or modules are as the tuned forms know them."""
    return all(_matches(*_identity(part)) for part in parts)


def fingerprint(part: Any) -> str | None:
    """Returns the hash of a function's or a module's code, or None if its source is not at hand."""
    return _hash(_identity(part)[1])


@functools.cache
def recorded(package: str) -> dict[str, str]:
    """Returns a package's fingerprints, by "module" or "module:function"."""
    if package not in PACKAGES:
        return {}
    return json.loads(importlib.resources.files(package).joinpath(TABLE).read_bytes())


_imported = functools.cache(pkgutil.resolve_name)


def _identity(part: Any) -> tuple[str, CodeType | ModuleType | None]:
    """Returns the part's name in a table of fingerprints, and the code that it runs now."""
    if isinstance(part, ModuleType):
        return part.__name__, part
    function = getattr(part, "__func__", part)
    function = _equations.get(function, function)
    if not inspect.isfunction(function):
        return "", None
    return f"{function.__module__}:{function.__qualname__}", function.__code__


def _hash(code: Any) -> str | None:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):  # It was typed at a prompt, or its file has changed since.
        return None
    for node in ast.walk(tree):
        if isinstance(node, DOCUMENTED) and ast.get_docstring(node):
            del node.body[0]
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:12]


@functools.cache
def _matches(name: str, code: CodeType | ModuleType | None) -> bool:
    expected = recorded(name.partition(".")[0]).get(name)
    if expected is None:  # It is a user's own function, such as a method of a subclass.
        return False
    if _hash(code) != expected:
        log.warning("%s has been edited, so it runs as written, without its faster form", name)
        return False
    return True

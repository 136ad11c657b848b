"""Every public class and function has an example, and the example is right."""

import doctest
import importlib

import pytest

import bcaps
import cvl
import grouping
from common import layers

PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (layers, cvl, bcaps, grouping)
    for name in package.__all__
}
NAMES = sorted({item: name for name, item in PUBLIC.items()}.values())  # Each item once.


@pytest.mark.parametrize("name", NAMES)
def test_its_example_runs(name):
    item = PUBLIC[name]
    names = dict(vars(importlib.import_module(item.__module__)))
    example = doctest.DocTestParser().get_doctest(item.__doc__, names, name, None, None)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried > failed == 0

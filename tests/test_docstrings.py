"""Every public class and function has an example, and the example is right."""

import doctest
import importlib

import pytest

import bcaps
import cvl
from common import layers

PUBLIC = {
    name: getattr(package, name) for package in (layers, cvl, bcaps) for name in package.__all__
}


@pytest.mark.parametrize("name", [*sorted(PUBLIC), "cvl.load"])
def test_its_example_runs(name):
    item = cvl.load if name == "cvl.load" else PUBLIC[name]
    names = dict(vars(importlib.import_module(item.__module__)))
    example = doctest.DocTestParser().get_doctest(item.__doc__, names, name, None, None)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried > failed == 0

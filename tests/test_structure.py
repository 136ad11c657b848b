import ast

import pytest

from tests.helpers import ROOT, python, succeeds

FORBIDDEN = {
    "common": {"cvl", "bcaps", "experiments", "absl"},
    "cvl": {"bcaps", "experiments", "absl"},
    "bcaps": {"cvl", "experiments", "absl"},
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield node.module.split(".")[0]


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_run_one_way(package):
    paths = list((ROOT / package).rglob("*.py"))
    assert paths
    for path in paths:
        assert not FORBIDDEN[package].intersection(imported(path)), path


def test_configs_flags_and_reports_import_without_tensorflow():
    program = (
        "import sys, common, experiments.report, experiments.runner, experiments.reproduce_cvl\n"
        "from cvl import CVLConfig; from bcaps import BCapsConfig\n"
        "print({'tensorflow', 'keras'} & set(sys.modules))"
    )
    assert succeeds(python("-c", program)).strip() == "set()"

import ast

import pytest

from tests.helpers import ROOT, python, succeeds

PACKAGES = ("bcaps", "common", "cvl", "experiments")
# Which files may not import which modules, and the files that are exempt.
ARROWS = [
    ("common", ("cvl", "bcaps", "experiments", "absl"), ()),
    ("cvl", ("bcaps", "experiments", "absl"), ()),
    ("bcaps", ("cvl", "experiments", "absl"), ()),
    ("cvl", ("cvl.guided",), ("cvl/guided", "cvl/photos", "cvl/__init__.py")),
    ("cvl", ("cvl.photos",), ("cvl/photos", "cvl/__init__.py")),
    ("bcaps", ("bcaps.generation",), ("bcaps/generation", "bcaps/estimator.py")),
    ("", ("common.layers.fast",), ("common/layers",)),
    ("common/training", ("common.views", "matplotlib", "jinja2"), ()),
    ("common/layers", ("common.data", "common.training", "common.runs", "common.views"), ()),
    ("common/backend", ("common.data", "common.layers", "common.training", "common.runs"), ()),
    ("common/data", ("common.layers", "common.training", "common.views", "common.model"), ()),
    ("common/runs", ("common.training", "common.views"), ()),
    ("examples", ("experiments", "common.model", "common.runs", "common.training"), ()),
    (
        "",
        ("common.backend.xla.barrier", "common.backend.xla.total"),
        ("common/layers/fast", "common/training/steps.py", "cvl/fast.py", "bcaps/fast.py"),
    ),
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(("folder", "forbidden", "exempt"), ARROWS)
def test_imports_run_one_way(folder, forbidden, exempt):
    paths = [
        path for each in ([folder] if folder else PACKAGES) for path in (ROOT / each).rglob("*.py")
    ]
    assert paths
    for path in paths:
        if not path.relative_to(ROOT).as_posix().startswith(exempt):
            within = tuple(f"{module}." for module in forbidden)
            assert [name for name in imported(path) if f"{name}.".startswith(within)] == [], path


def test_configs_flags_and_reports_import_without_tensorflow():
    program = (
        "import sys, common, experiments.report, experiments.runner, experiments.reproduce_cvl\n"
        "import experiments.studies.cvl.claims, experiments.studies.bcaps.claims\n"
        "from cvl import CVLConfig; from bcaps import BCapsConfig\n"
        "print({'tensorflow', 'keras'} & set(sys.modules))"
    )
    assert succeeds(python("-c", program)).strip() == "set()"

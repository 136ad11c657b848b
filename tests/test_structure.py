import ast
import re

import pytest

from experiments.studies import STUDIES
from tests.helpers import ROOT, python, succeeds

PACKAGES = ("bcaps", "common", "cvl", "experiments", "grouping")
MODULE_NAME = rf"({'|'.join(PACKAGES)})(\.\w+)+(:\w+)?"
# Only these modules join a paper's code with ours.
CVL_JOINS = ("cvl.__init__", "cvl.estimator", "cvl.methods", "cvl.presets")
BCAPS_JOINS = ("bcaps.__init__", "bcaps.estimator", "bcaps.methods")


def files_of(modules):
    return [module.replace(".", "/") + ".py" for module in modules]


# Which files may not import which modules, and the files that are exempt.
ARROWS = [
    ("common", ("cvl", "bcaps", "grouping", "experiments", "absl"), ()),
    ("cvl", ("bcaps", "experiments", "absl"), ()),
    ("bcaps", ("cvl", "grouping", "experiments", "absl"), ()),
    ("grouping", ("bcaps", "experiments", "absl"), ()),
    ("cvl", ("grouping",), ("cvl/photos",)),  # That package only opens stored groupings.
    (
        "cvl",
        ("cvl.guided", "cvl.templates", *CVL_JOINS),
        ("cvl/guided", "cvl/templates", *files_of(CVL_JOINS)),
    ),
    ("cvl", ("cvl.photos", "cvl.vectors"), ("cvl/vectors", *files_of(CVL_JOINS))),
    ("bcaps", ("bcaps.generation", *BCAPS_JOINS), ("bcaps/generation", *files_of(BCAPS_JOINS))),
    ("common/graph", ("keras", "tensorflow", "common.data", "common.layers", "common.views"), ()),
    (
        "",
        ("tensorflow", "jax"),
        ("common/backend", "experiments/benchmark/sides.py"),  # That one times TensorFlow.
    ),
    ("common/config.py", ("common.data", "common.runs"), ()),
    ("experiments/runner", ("experiments.studies",), ()),
    ("experiments/runner", ("cvl", "bcaps"), ("experiments/runner/preload.py",)),
    ("experiments/report", ("cvl", "bcaps", *(f"experiments.studies.{x}" for x in STUDIES)), ()),
    ("", ("common.layers.fast",), ("common/layers",)),
    ("common/training", ("common.views", "matplotlib", "jinja2"), ()),
    ("common/layers", ("common.data", "common.training", "common.runs", "common.views"), ()),
    ("common/backend", ("common.data", "common.layers", "common.training", "common.runs"), ()),
    ("common/data", ("common.layers", "common.training", "common.views", "common.model"), ()),
    ("common/runs", ("common.training", "common.views"), ()),
    (
        "examples",
        ("experiments", "common.model", "common.runs", "common.training"),
        ("examples/own_encoder.py",),
    ),  # That one starts a sweep.
    (
        "",
        ("common.backend.xla.barrier", "common.backend.xla.total"),
        (
            "common/backend",
            "common/layers/fast",
            "common/layers/routing/mixture.py",
            "common/training/steps.py",
            "cvl/fast.py",
            "cvl/guided/warps.py",
            "cvl/templates/decoder.py",
            "cvl/templates/warps.py",
        ),
    ),
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and re.fullmatch(MODULE_NAME, str(node.value)):
            yield node.value.partition(":")[0]  # A string can hide an import too.


@pytest.mark.parametrize(("folder", "forbidden", "exempt"), ARROWS)
def test_imports_run_one_way(folder, forbidden, exempt):
    sources = (path for each in (*PACKAGES, "examples") for path in (ROOT / each).rglob("*.py"))
    paths = [path for path in sources if path.relative_to(ROOT).as_posix().startswith(folder)]
    assert paths
    for path in paths:
        if not path.relative_to(ROOT).as_posix().startswith(exempt):
            within = tuple(f"{module}." for module in forbidden)
            assert [name for name in imported(path) if f"{name}.".startswith(within)] == [], path


def test_configs_flags_and_reports_import_without_tensorflow():
    program = (
        "import sys, common, experiments.report, experiments.runner, experiments.reproduce_cvl\n"
        "import experiments.studies.reports, experiments.studies.jobs, grouping.estimator\n"
        "from cvl import CVLConfig; from bcaps import BCapsConfig\n"
        "print({'tensorflow', 'keras'} & set(sys.modules))"
    )
    assert succeeds(python("-c", program)).strip() == "set()"

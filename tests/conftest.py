import gc
import os

os.environ["NO_GCE_CHECK"] = "true"  # TensorFlow then looks for no cloud credentials.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import pytest

from common.backend import devices
from tests.helpers import SHARED

devices.configure(threads=1)  # The tests are tiny, and other test processes hold the other cores.
gc.set_threshold(100_000)  # Tracing makes many objects, and each collection walks TensorFlow's too.


def pytest_configure(config):
    """The quick tests compile far longer than they run, so their machine code is not optimised."""
    if config.option.markexpr == "not slow":
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def small_caches(monkeypatch):
    from tests.cases import shrink_caches

    shrink_caches(monkeypatch.setattr)


@pytest.fixture(scope="session")
def reference_vectors():
    path = SHARED / "bcaps_reference_vectors.npz"
    if not path.exists():
        pytest.skip("the numbers from the B-Caps authors' code are not beside this checkout")
    with np.load(path) as stored:
        return dict(stored)

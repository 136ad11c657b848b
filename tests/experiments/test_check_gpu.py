import itertools

import keras
import pytest

from experiments.check_gpu import cases, comparison
from tests.helpers import python, succeeds

CHECK = ("-m", "experiments.check_gpu")


@pytest.mark.slow
def test_two_cpu_devices_agree_and_a_missing_gpu_fails(tmp_path):
    hidden = {"cwd": tmp_path, "env": {"CUDA_VISIBLE_DEVICES": ""}}
    done = python(*CHECK, "--device=cpu:1", "--only=Length,Mask", "--steps=5", **hidden)
    succeeds(done)
    assert done.stdout.count("| passes |") == 2 and "cpu:1 agrees" in done.stdout
    refused = python(*CHECK, **hidden)
    assert refused.returncode == 1 and "error: there is no gpu:0" in refused.stderr


def test_a_device_with_the_right_values_and_a_wrong_gradient_fails():
    builds = itertools.count()

    def build():
        slope = 1.1 if next(builds) == 2 else 1.0  # The third is the one on the other device.
        skew = keras.layers.Lambda(lambda x: slope * x + keras.ops.stop_gradient((1 - slope) * x))
        return keras.Sequential([keras.Input((3,)), keras.layers.Dense(2), skew])

    result = comparison.compare(cases.Case(build, (3,)), "cpu:0", 2)
    assert result.value_error < 1e-6 and result.gradient_error == pytest.approx(0.1, rel=0.01)
    assert "FAILS" in result.row("skewed")

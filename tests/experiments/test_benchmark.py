"""What the benchmark compares must be the same mathematics. Nothing here is timed."""

import numpy as np
import pytest

from cvl import CVL, CVLConfig
from experiments.benchmark import output, textbook
from experiments.benchmark.timing import Measure, interleaved
from tests.gradients import randomised, steps_taken
from tests.helpers import TINY_CVL, close


def test_the_textbook_step_is_our_step(random):
    images, steps = random.random((6, 8, 8, 1), np.float32), []
    for kind in (CVL, textbook.cvl):
        model = kind(CVLConfig(**TINY_CVL), (8, 8, 1))
        before = randomised(np.random.default_rng(1), model)
        model.train_step(images)
        steps.append(np.concatenate([step.ravel() for step in steps_taken(model, before)]))
    close(*steps, 1e-4)


def test_sides_take_turns_after_their_warm_up():
    order = []
    times = interleaved({name: lambda name=name: order.append(name) for name in "ab"}, 3, 1)
    assert ("".join(order), len(times["a"])) == ("abababab", 3)


def test_a_ratio_says_which_way_it_runs_and_survives_storage():
    quick, slow = Measure.of([1, 2, 3]), Measure.of([8])
    rows = [output.faster("a", quick, "b", slow), output.Row("a", slow, "b", quick)]
    assert [row.ratio for row in rows] == pytest.approx([4, 4])
    first, second = str(output.table(rows)).splitlines()[2:]
    assert "| 4.00× as fast |" in first
    assert "| 4.00× as much |" in second
    assert [output.Row.from_dict(row.to_dict()) for row in rows] == rows

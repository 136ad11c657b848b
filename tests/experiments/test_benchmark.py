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


def test_a_missed_target_is_shown_as_missed():
    quick, slow = Measure.of([1, 2, 3]), Measure.of([8])
    rows = [output.faster("a", quick, "b", slow, 3, 5), output.within("a", slow, "b", quick, 3)]
    assert [row.ratio for row in rows] == pytest.approx([4, 4])
    first, second = str(output.table(rows)).splitlines()[2:]
    assert "| 3× met | 5× MISSED |" in first
    assert "| 3× MISSED |" in second

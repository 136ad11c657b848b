"""The paper's views of a run, with samples in its explorer."""

import numpy as np

from bcaps.evaluation import views
from bcaps.generation import codes
from bcaps.model import BCaps
from common.data.images import Dataset
from common.runs.record import Record
from common.views.run import Views

SAMPLES = 48


def of_run(run: Record, model: BCaps, data: Dataset) -> Views:
    seen = views.of_run(run, model, data)
    if codes.NOTE not in model.notes:
        return seen
    z = codes.sample(codes.density_of(model), SAMPLES, np.random.RandomState(0))
    return seen._replace(space=seen.space._replace(samples=(z, np.array(model.decode(z)))))

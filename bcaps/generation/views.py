"""The paper's views of a run, with samples in its explorer."""

import numpy as np

from bcaps.evaluation import views
from bcaps.generation.density import Density
from bcaps.generation.model import GenerativeBCaps, sample_z
from common.data.images import Dataset
from common.runs.record import Record
from common.views.run import Views

SAMPLES = 48


def of_run(run: Record, model: GenerativeBCaps, data: Dataset) -> Views:
    paper_views = views.of_run(run, model, data)
    if model.density is None:
        return paper_views
    z = sample_z(model.density, SAMPLES, np.random.RandomState(0))
    weights, means, factors = vars(model.density).values()
    of_z = Density(weights, means[:, :-1], factors[:, :-1, :-1]).to_json()  # The error's axis goes.
    return paper_views._replace(
        space=paper_views.space._replace(samples=(z, np.array(model.decode(z))), density=of_z)
    )

"""What a run of the templates preset shows in its gallery, its table and its explorer."""

import functools

import numpy as np

from common.data.images import Dataset
from common.runs.record import Record
from common.training.steps import Batched
from common.views import explorer
from common.views.run import Views
from cvl.evaluation import gallery, views
from cvl.templates import figures, fits, warps
from cvl.templates.decoder import LOGIT_UNIT
from cvl.templates.model import TemplateCVL

STYLES = 3  # The explorer has a slider for this many principal axes of a cluster's poses.
BATCH = 128


def _mean_and_axes(poses: np.ndarray) -> np.ndarray:
    """Returns the mean of poses [N, size], above their principal axes: [1 + STYLES, size]."""
    rows = np.zeros((1 + STYLES, poses.shape[1]))
    if len(poses):
        rows[0] = poses.mean(axis=0)
        # The gain and the offset have larger numbers than a warp, and would take every axis.
        scores = np.linalg.svd((poses - rows[0])[:, :-2], full_matrices=False)[0][:, :STYLES]
        rows[1 : 1 + scores.shape[1]] = scores.T @ (poses - rows[0]) / len(poses) ** 0.5
    return rows


def _poses(model: TemplateCVL, space: explorer.Space) -> explorer.Poses:
    poses = np.asarray(model.pose_of(space.vectors, space.clusters))
    logits = LOGIT_UNIT * model.templates.logits.numpy()
    spreads = np.stack([_mean_and_axes(poses[space.clusters == i]) for i in range(len(logits))])
    basis = warps.basis(*model.image_shape[:2])
    return explorer.Poses(logits, basis, poses, spreads[:, 0], spreads[:, 1:])


def of_run(run: Record, model: TemplateCVL, data: Dataset) -> Views:
    described = Batched(functools.partial(fits.describe, model), BATCH)
    reconstruct = Batched(functools.partial(fits.reconstruct, model), BATCH)

    def describe(pixels: np.ndarray) -> dict[str, np.ndarray]:
        columns = described(pixels)
        return {name: columns[name] for name in fits.COLUMNS}

    scored, assignments, capsules = views.assigned(model, data)
    page, files = gallery.of_run(run, data, assignments, capsules, describe, "template")
    space = views.space_of(run, scored, lambda shown: reconstruct(data.test.pixels[: len(shown)]))
    return Views(figures.of_run(run), page, space._replace(poses=_poses(model, space)), files)

"""What a CVL run shows in its figures, its gallery and its explorer."""

from common.data.images import Dataset
from common.runs.record import Record
from common.training.steps import Batched
from common.views import explorer, planes
from common.views.run import Views
from cvl.evaluation import figures, gallery
from cvl.model import CVL
from cvl.prototypes import Assignment


def _space(run: Record, model: CVL, assignment: Assignment) -> explorer.Space:
    tsne = run.arrays.get("tsne")
    winners = assignment.winning[: explorer.POINTS][: None if tsne is None else len(tsne)]
    how = "its first two principal components" if tsne is None else "t-SNE"
    own = "decoder" in model.own_networks
    return explorer.Space(
        f"The map places each image's winning capsule by {how}.",
        winners,
        planes.project(winners) if tsne is None else tsne[: len(winners)],
        Batched(model.decode, 128) if own else [x.get_weights() for x in model.decoder.layers],
        assignment.clusters[: len(winners)],
        assignment.soft,
    )


def of_run(run: Record, model: CVL, data: Dataset) -> Views:
    encode = Batched(model, model.config.batch_size)
    capsules = list(encode.parts(data.test.pixels))
    splits = {"test": capsules} if data.held_out else {}
    assignment = Assignment.of(capsules, run.arrays["clusters"], model.config.prototype_weights)
    page, files = gallery.of_run(
        run, model, data, {**splits, "train": encode.parts(data.train.pixels)}
    )
    return Views(figures.of_run(run), page, _space(run, model, assignment), files)

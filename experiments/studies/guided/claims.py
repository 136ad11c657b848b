"""What we claim of the guided preset, judged by the rules that the papers' claims meet."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from common.runs.record import Record
from experiments.report import intervals, verdicts
from experiments.report.results import Results
from experiments.report.tables import percent
from experiments.report.verdicts import Claim, Verdict, above_zero
from experiments.studies.cvl.report import accuracies
from experiments.studies.guided import protocol as study

IMAGES = ("MNIST", "Fashion-MNIST", "inverted, transposed MNIST", "500 images", "tinted MNIST")
PARTS = {  # What each ablation takes away.
    "plain_head": "Capsules beat a plain convolutional head",
    "cvl_losses": "Our loss alone beats adding CVL's four losses and boosting",
    "no_gradients": "A graph of gradients beats one of pixels",
    "no_merging": "Cutting finer and merging beats a direct cut",
    "no_vote": "The vote helps",
    "no_warps": "Warps help",
    "no_reconstruction": "The reconstruction loss helps",
}


def kmeans_accuracies(run: Record) -> list[Any]:
    """Returns the accuracy of the most typical start, and of the one with the lowest inertia.

    Without labels there is none.
    """
    return [start.get("accuracy") for start in (run.metrics, run.metrics["lowest_inertia"])]


def _beats_kmeans(results: Results, trial: study.Trial) -> Verdict:
    bar = max(kmeans_accuracies(*results.need([trial.kmeans])))  # It must beat both.
    lead = intervals.pairwise(accuracies(results.need(trial.runs)), bar)
    return above_zero(lead, percent("accuracy, the preset − k-means"))


def _helps(results: Results, label: str) -> Verdict:
    whole, part = (accuracies(results.need(study.ablation_runs(x))) for x in ("guided", label))
    return above_zero(
        intervals.pairwise(whole, part), percent("accuracy, the preset − the ablation")
    )


def _claims(results: Results) -> Iterator[Claim]:
    for images, trial in zip(IMAGES, study.TRIALS, strict=True):
        judge = partial(_beats_kmeans, results, trial)
        yield f"The preset beats k-means on {images}", judge, "Accuracy"
    for label, title in PARTS.items():
        yield title, partial(_helps, results, label), "What earns the gain"


def table(results: Results) -> verdicts.Groups:
    return verdicts.Groups({"The preset and its parts": verdicts.table(_claims(results))})

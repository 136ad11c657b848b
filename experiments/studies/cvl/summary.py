"""The three statements about CVL that the report, the README and the manual share."""

from collections.abc import Iterator

import numpy as np

from experiments.report import intervals, wording
from experiments.report.results import Results
from experiments.studies.cvl import claims
from experiments.studies.cvl import protocol as study
from experiments.studies.cvl.report import ROUNDED, ablation_change, alpha_title, largest_share

COLLAPSED = 0.9  # A run has collapsed if one capsule is the longest on this share of the images.


def _row(results: Results, alpha: tuple[float, ...]) -> str:
    words = (
        f"the paper's accuracy to within {100 * claims.MARGIN:g} points at α = {alpha_title(alpha)}"
    )
    if not (runs := results.finished(study.table_2_runs(alpha))):
        return words
    gap = claims.gap_to_paper(runs, alpha, "activation")
    return f"{words}, where ours is {wording.difference(gap, ROUNDED, 'points')}"


def _controls(results: Results) -> Iterator[str]:
    changes: dict[str, intervals.Interval] = {
        title: change
        for label, (title, _) in study.ABLATIONS.items()
        if title.startswith("without") and (change := ablation_change(results, label))
    }
    harmful = [t for t, change in changes.items() if change.half is not None and change.ends[1] < 0]
    if harmful:
        losses = (f"by {ROUNDED.show(-changes[title].centre)} points {title}" for title in harmful)
        yield f"accuracy falls {wording.series(losses)}."
    if unclear := [title.removeprefix("without ") for title in changes if title not in harmful]:
        yield f"Five seeds show no gain from {wording.series(unclear)}."
    still, boosted = (results.finished(study.collapse_runs(label)) for label in study.COLLAPSE)
    if still and boosted:
        counts = [np.sum([largest_share(run) > COLLAPSED for run in x]) for x in (still, boosted)]
        yield (
            f"The paper's worst run looks like one capsule taking every image, which happens in "
            f"{counts[0]} of {len(still)} of our runs without boosting and in {counts[1]} with it."
        )


def statements(results: Results) -> str:
    findings = {
        "CVL beats k-means on each measure that uses labels": "CVL beats k-means",
        "Assignments by activation and by reconstruction are on par": (
            "its two ways of assigning an image are about equally accurate"
        ),
        "The digits {3, 5, 8} share capsules, and so do {4, 7, 9}": "similar digits share capsules",
    }
    for alpha in (study.HEADLINE, study.THIRDS):
        findings[claims.match_title(alpha)] = _row(results, alpha)
    return wording.statements(claims.table(results), findings, _controls(results))

"""The statements about B-Caps that the report, the README and the manual share."""

from collections.abc import Sequence

import numpy as np

from experiments.report import intervals
from experiments.report.results import Results
from experiments.report.summaries import require, require_verdict
from experiments.report.verdicts import FAILS, HOLDS, MARGINS, UNDECIDED, Groups
from experiments.studies.bcaps import claims
from experiments.studies.bcaps import protocol as study
from experiments.studies.bcaps.protocol import BCAPS, VAE
from experiments.studies.bcaps.report import SSIM
from experiments.studies.plan import Run


def _ssim(results: Results, runs: Sequence[Run], metric: str = "ssim_paper") -> np.ndarray:
    return np.array([run.metrics[metric] for run in results.need(runs)])


def _table_i(results: Results, judged: Groups) -> str:
    require_verdict(judged, claims.reading_title("the authors' code"), HOLDS)
    verdicts = [judged.verdict(claims.match_title(model)) for model in study.TABLE_I]
    return (
        "**[Table I reproduces on average](#ours-each-reading-of-table-i),** if we follow the "
        "authors' code where it differs from their paper. Of its six rows, we match "
        f"{verdicts.count(HOLDS)} and miss {verdicts.count(FAILS)}. Our seeds cannot decide the "
        f"other {verdicts.count(UNDECIDED)}."
    )


def _beats_the_vae(results: Results, judged: Groups) -> str:
    for suffix in ("", claims.WITH_EXPECTED_Z):
        require_verdict(judged, claims.lead_title(study.MNIST) + suffix, HOLDS)
    sampled, expected = (
        _ssim(results, BCAPS.seeds(10), name).mean() - _ssim(results, VAE.seeds(10), name).mean()
        for name in ("ssim_paper", "ssim_paper_expected")
    )
    require(expected < sampled / 2, "most of the lead is the VAE's sampling noise")
    return (
        "**[B-Caps beats the VAE at L = 10](#at-l--10), but mostly because the VAE's samples are "
        f"noisier.** Its lead in SSIM falls from {SSIM.show(sampled)} to {SSIM.show(expected)} "
        "when both decode without noise."
    )


def _not_the_capsules(results: Results, judged: Groups) -> str:
    for how in claims.CONTROLS:
        require_verdict(judged, claims.cause_title(how), FAILS)
    dense, capsule = (_ssim(results, model.seeds(10)).mean() for model in (study.DENSE_CODE, BCAPS))
    require(dense > capsule, "a dense encoder has the higher SSIM")
    return (
        "**[The gain does not come from the capsules](#ours-controls-for-what-causes-the-gain).** "
        f"A dense encoder with the same sampling does better, with an SSIM of {SSIM.show(dense)} "
        f"against {SSIM.show(capsule)}. It also does better when neither has noise."
    )


def _fixed_noise(results: Results, judged: Groups) -> str:
    require_verdict(judged, claims.noise_title("log_variance"), HOLDS)
    require_verdict(judged, claims.noise_title("std"), UNDECIDED)
    *fixed, following = (_ssim(results, model.seeds()) for model in study.SAMPLINGS["std"])
    ends = [intervals.difference(following, each).ends for each in fixed]
    require(np.abs(ends).max() < MARGINS["ssim"], "the noises are level under Eq. 4")
    return (
        "**[Fixed noise fails](#fig-2-the-noise-ε), as the paper says, but only under the authors' "
        "code.** Under Eq. 4 as it is printed, fixed noise does as well as noise that follows the "
        "data."
    )


STATEMENTS = (_table_i, _beats_the_vae, _not_the_capsules, _fixed_noise)

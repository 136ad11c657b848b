"""The three statements about B-Caps that the report, the README and the manual share."""

from collections.abc import Iterator, Sequence

from experiments.report import intervals, wording
from experiments.report.results import Results
from experiments.studies.bcaps import claims
from experiments.studies.bcaps import protocol as study
from experiments.studies.bcaps.protocol import BCAPS, BCAPS_16, FASHION, VAE
from experiments.studies.bcaps.report import SIGMAS, SSIM
from experiments.studies.plan import Run


def _lead(results: Results, first: Sequence[Run], second: Sequence[Run]) -> str | None:
    """Words the first model's SSIM relative to the second's, if both have runs."""
    sides = [[run.metrics["ssim_paper"] for run in results.finished(x)] for x in (first, second)]
    return wording.difference(intervals.difference(*sides), SSIM) if all(sides) else None


def _at_low_sizes(results: Results) -> str:
    """Words the VAE's lead at both ends of the sizes that the claim covers."""
    ends = study.LOW[0], study.LOW[-1]
    words = "the VAE's lead on Fashion-MNIST from L = {} to {}".format(*ends)
    leads = {n: _lead(results, VAE.seeds(n, FASHION), BCAPS.seeds(n, FASHION)) for n in ends}
    known = [f"{lead} at L = {size}" for size, lead in leads.items() if lead]
    return f"{words}, where its SSIM is {wording.series(known)}" if known else words


def _controls(results: Results) -> Iterator[str]:
    if lead := _lead(results, study.DENSE_CODE.seeds(10), BCAPS.seeds(10)):
        yield (
            "if a dense encoder replaces the capsules, with the same sampling and loss, the SSIM "
            f"at L = 10 is {lead}."
        )
    if lead := _lead(results, study.CAPSULE_PLAIN.seeds(10), study.DENSE_PLAIN.seeds(10)):
        yield f"With neither noise nor a KL loss, capsules score {lead}."


def statements(results: Results) -> str:
    def with_lead(words: str, first: Sequence[Run], second: Sequence[Run]) -> str:
        lead = _lead(results, first, second)
        return f"{words}, where its SSIM is {lead}" if lead else words

    findings = {
        "Table I's capsule rows match under the authors' code": (
            "the quality of the reconstructions at L = 2, as the mean SSIM of the paper's Table I"
        ),
        f"Noise that follows the data beats fixed noise, with σ as {SIGMAS['log_variance']}": (
            "its central claim that fixed noise fails where noise that follows the data works"
        ),
        "B-Caps beats the VAE at L = 10 on MNIST": with_lead(
            "B-Caps beats the VAE with L = 10 latent dimensions", BCAPS.seeds(10), VAE.seeds(10)
        ),
        "B-Caps {16, 64} beats the VAE at L = 2": with_lead(
            "B-Caps with 16 capsules beats the VAE at L = 2", BCAPS_16.seeds(), VAE.seeds()
        ),
        "On Fashion-MNIST, the VAE is slightly ahead at low L": _at_low_sizes(results),
    }
    return wording.statements(claims.table(results), findings, _controls(results))

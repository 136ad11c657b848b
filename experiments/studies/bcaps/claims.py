"""The claims of the B-Caps paper, each with the test that decides it."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from experiments.report import intervals, verdicts
from experiments.report.results import Results
from experiments.report.tables import Table, percent
from experiments.report.verdicts import MARGINS, ONE_SEED, Claim, Verdict, above_zero, all_of
from experiments.studies.bcaps import protocol as study
from experiments.studies.bcaps.protocol import BCAPS, BCAPS_16, FASHION, MNIST, VAE, WIDE_VAE, Model
from experiments.studies.bcaps.report import SCORES, TITLES, printed_count
from experiments.studies.plan import Run

QUALITY = ("ssim_paper", "mse")
EXPECTED = ("ssim_paper_expected", "mse_expected")


class Claims:
    def __init__(self, results: Results) -> None:
        self._results = results

    def values(self, runs: Sequence[Run], metric: str) -> np.ndarray:
        return np.array([run.metrics[metric] for run in self._results.need(runs)])

    def matches(self, model: Model) -> Verdict:
        return all_of(
            verdicts.within(
                intervals.mean(
                    self.values(model.seeds(), name) - getattr(study.TABLE_I[model], name)
                ),
                MARGINS[name.removesuffix("_paper")],
                SCORES[name]._replace(title=f"{SCORES[name].title} less the paper's"),
            )
            for name in QUALITY
        )

    def counts(self, model: Model) -> np.ndarray:
        return self.values([model.run(size) for size in study.EVEN_SIZES], "encoder_parameters")

    def counts_match(self) -> Verdict:
        close = [
            abs(count - value) < unit
            for model, printed in study.TABLE_II.items()
            for count, (value, unit) in zip(
                self.counts(model), map(printed_count, printed), strict=True
            )
        ]
        evidence = f"{sum(close)} of {len(close)} are within one unit of the last printed digit"
        return verdicts.exact(all(close), evidence)

    def parameters_per_latent(self) -> Verdict:
        capsule, dense = (np.diff(self.counts(model))[0] // 2 for model in (BCAPS, VAE))
        holds = abs(capsule / 60_000 - 1) <= 0.1 and abs(dense / 1000 - 1) <= 0.1
        return verdicts.exact(holds, f"{capsule:,} and {dense:,}, against a margin of 10%")

    def beats(self, a: Sequence[Run], b: Sequence[Run], metrics: Sequence[str]) -> Verdict:
        """The lead is signed so that more is better."""
        parts = []
        for name in metrics:
            sign = -1 if name.startswith("mse") else 1
            lead = intervals.difference(sign * self.values(a, name), sign * self.values(b, name))
            unit = SCORES[name]._replace(title=f"lead in {SCORES[name].title}")
            parts.append(above_zero(lead, unit))
        return all_of(parts)

    def beats_each(self, model: Model, others: Sequence[Model]) -> Verdict:
        parts = (self.beats([model.run()], [other.run()], QUALITY) for other in others)
        return all_of(
            Verdict(verdict, f"over {other.title}, {evidence}")
            for other, (verdict, evidence) in zip(others, parts, strict=True)
        )

    def count_matters_more(self) -> Verdict:
        base = self.values([BCAPS.run()], "ssim_paper")
        more, longer = (self.values([m.run()], "ssim_paper") for m in (BCAPS_16, study.LONG_8))
        show = partial(SCORES["ssim_paper"].show, sign="+")
        evidence = f"twice C moves SSIM by {show((more - base)[0])}"
        return Verdict(ONE_SEED, f"{evidence}, twice D by {show((longer - base)[0])}")

    def better_separated(self) -> Verdict:
        def separation(model: Model) -> list[float]:
            return [
                cross_val_score(
                    KNeighborsClassifier(10),
                    run.arrays["latent_map"].astype(float),
                    run.arrays["labels"],
                ).mean()
                for run in self._results.need(model.seeds())
            ]

        lead = intervals.difference(separation(BCAPS_16), separation(VAE))
        return above_zero(lead, percent("lead in points of 10-nearest-neighbour accuracy on z"))

    def curve(self, model: Model, dataset: str, sizes: Sequence[int], metric: str) -> np.ndarray:
        return self.values([model.run(size, dataset) for size in sizes], metric)

    def ahead(self, a: Model, b: Model, dataset: str, sizes: Sequence[int], metric: str) -> Verdict:
        parts = []
        for name in (metric, f"{metric}_expected"):
            leads = self.curve(a, dataset, sizes, name) - self.curve(b, dataset, sizes, name)
            low, high = (SCORES[name].show(lead, "+") for lead in (leads.min(), leads.max()))
            count = f"ahead at {np.sum(leads > 0)} of {len(sizes)} sizes"
            parts.append(f"{SCORES[name].title}: {count}, by {low} to {high}")
        return Verdict(ONE_SEED, "; ".join(parts))

    def rise(self, models: Sequence[Model], datasets: Sequence[str], start: int) -> Verdict:
        rises = (
            (model, dataset, np.diff(self.curve(model, dataset, (start, 10), "ssim_paper"))[0])
            for dataset in datasets
            for model in models
        )
        parts = (
            f"{m.title} on {TITLES[d]} {SCORES['ssim_paper'].show(r, '+')}" for m, d, r in rises
        )
        return Verdict(ONE_SEED, f"SSIM from L = {start} to 10: {', '.join(parts)}")

    def fashion_gains_more(self) -> Verdict:
        def leads(dataset: str) -> np.ndarray:
            ours, theirs = (self.values(model.seeds(10, dataset), "f1") for model in (BCAPS, VAE))
            seeds = min(len(ours), len(theirs))
            return ours[:seeds] - theirs[:seeds]

        unit = SCORES["f1"]._replace(title="lead in F1 at L = 10, Fashion-MNIST less MNIST")
        return above_zero(intervals.difference(leads(FASHION), leads(MNIST)), unit)


def _at_l_2(c: Claims) -> Iterator[Claim]:
    for model in study.TABLE_I:
        yield f"We match Table I's {model.title}", partial(c.matches, model)
    yield "We match Table II", c.counts_match
    yield "A latent costs about 60,000 parameters, against 1,000", c.parameters_per_latent
    for suffix, metrics in (("", QUALITY), (", with the expected z", EXPECTED)):
        claim = f"B-Caps {{16, 64}} beats the VAE at L = 2{suffix}"
        yield claim, partial(c.beats, BCAPS_16.seeds(), VAE.seeds(), metrics)
    yield "C = 16 beats C = 8", partial(c.beats, BCAPS_16.seeds(), BCAPS.seeds(), QUALITY)
    larger = (study.BCAPS_32, study.LONG_16)
    yield (
        "More or longer capsules than {16, 64} do not help",
        partial(c.beats_each, BCAPS_16, larger),
    )
    yield "C matters more than D", c.count_matters_more
    yield "The latent space of B-Caps separates the digits better", c.better_separated
    for sigma, (*fixed, driven) in study.SAMPLINGS.items():
        claim = f"Noise that follows the data beats fixed noise, with σ as {sigma}"
        yield claim, partial(c.beats_each, driven, fixed)


def _across_l(c: Claims) -> Iterator[Claim]:
    yield "B-Caps improves with L", partial(c.rise, [BCAPS], study.DATASETS, 2)
    for dataset, title in TITLES.items():
        ahead = partial(c.ahead, BCAPS, VAE, dataset)
        yield f"{title}: SSIM is ahead beyond L = 4", partial(ahead, range(5, 11), "ssim_paper")
        yield f"{title}: F1 is ahead from L = 3", partial(ahead, range(3, 11), "f1")
        at_ten = partial(c.beats, BCAPS.seeds(10, dataset), VAE.seeds(10, dataset))
        yield f"{title}: B-Caps beats the VAE at L = 10", partial(at_ten, ("ssim_paper", "f1"))
        yield "The same with the expected z", partial(at_ten, (EXPECTED[0], "f1_expected"))
        wide = partial(c.ahead, BCAPS, WIDE_VAE, dataset, study.EVEN_SIZES[1:], "f1")
        yield f"{title}: F1 stays ahead of a VAE with twice the parameters", wide
    low = partial(c.ahead, VAE, BCAPS, FASHION, range(2, 5), "ssim_paper")
    yield "Fashion-MNIST: the VAE is slightly ahead at low L", low
    yield (
        "Fashion-MNIST: only the VAE stalls from L = 5",
        partial(c.rise, [VAE, BCAPS], [FASHION], 5),
    )
    yield "The gain in F1 is larger on Fashion-MNIST", c.fashion_gains_more


def _causes(c: Claims) -> Iterator[Claim]:
    pairs = {
        "under Eq. 4 with Eq. 3": (BCAPS, study.DENSE_EQ_4),
        "without noise and KL": (study.CAPSULE_PLAIN, study.DENSE_PLAIN),
    }
    for how, (capsule, dense) in pairs.items():
        claim = f"The capsules cause the gain: at L = 10 they beat a dense encoder {how}"
        yield claim, partial(c.beats, capsule.seeds(10), dense.seeds(10), QUALITY)
    yield "B-Caps shows more texture", verdicts.untested("a matter for the eye: see Fig. 6")
    yield "Batch normalisation speeds up learning", verdicts.untested("every run has it")
    yield "Deeper encoders could use standard noise", verdicts.untested("no run is deeper")


def table(results: Results) -> Table:
    claims = Claims(results)
    return verdicts.table([*_at_l_2(claims), *_across_l(claims), *_causes(claims)])

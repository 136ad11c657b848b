"""The claims of the B-Caps paper, each with the test that decides it."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from experiments.report import intervals, verdicts
from experiments.report.results import Results
from experiments.report.tables import Column, percent
from experiments.report.verdicts import MARGINS, Claim, Verdict, above_zero, all_of
from experiments.studies.bcaps import protocol as study
from experiments.studies.bcaps.protocol import BCAPS, BCAPS_16, FASHION, MNIST, VAE, WIDE_VAE, Model
from experiments.studies.bcaps.report import QUALITY, SCORES, SIGMAS, TITLES, printed_count
from experiments.studies.plan import Run

EXPECTED = ("ssim_paper_expected", "mse_expected")
WITH_EXPECTED_Z = ", with the expected z"
CONTROLS = {  # A capsule encoder and a dense one.
    "with the same sampling and loss": (BCAPS, study.DENSE_CODE),
    "without noise and KL": (study.CAPSULE_PLAIN, study.DENSE_PLAIN),
}


def match_title(model: Model) -> str:
    return f"We match Table I's {model.title}"


def reading_title(reading: str) -> str:
    return f"Table I's capsule rows match under {reading}"


def lead_title(dataset: str) -> str:
    return f"B-Caps beats the VAE at L = 10 on {TITLES[dataset]}"


def noise_title(sigma: str) -> str:
    return f"Noise that follows the data beats fixed noise, with σ as {SIGMAS[sigma]}"


def cause_title(how: str) -> str:
    return f"The capsules cause the gain at L = 10: {how}, they beat a dense encoder"


class Claims:
    def __init__(self, results: Results) -> None:
        self._results = results

    def values(self, runs: Sequence[Run], metric: str) -> np.ndarray:
        return np.array([run.metrics[metric] for run in self._results.need(runs)])

    def matches(self, model: Model) -> Verdict:
        return all_of(
            verdicts.within(
                intervals.pairwise(
                    self.values(model.seeds(), name), getattr(study.TABLE_I[model], name)
                ),
                MARGINS[name.removesuffix("_paper")],
                SCORES[name]._replace(title=f"{SCORES[name].title}, ours − the paper's"),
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

    def beats(
        self, a: Model, b: Model, metrics: Sequence[str], size: int = 2, dataset: str = MNIST
    ) -> Verdict:
        """Judges whether one model beats another. An error is subtracted the other way round."""
        parts = []
        for name in metrics:
            first, second = (b, a) if name.startswith("mse") else (a, b)
            sides = (self.values(model.seeds(size, dataset), name) for model in (first, second))
            title = f"{SCORES[name].title} at L = {size}, {first.title} − {second.title}"
            parts.append(
                above_zero(intervals.difference(*sides), SCORES[name]._replace(title=title))
            )
        return all_of(parts)

    def beats_each(self, model: Model, others: Sequence[Model]) -> Verdict:
        return all_of(self.beats(model, other, QUALITY) for other in others)

    def count_matters_more(self) -> Verdict:
        return self.beats(BCAPS_16, study.LONG_8, QUALITY[:1])

    def reading_matches(self, models: Sequence[Model]) -> Verdict:
        """Judges a reading on its mean over Table I's capsule rows, seed by seed."""
        rows = [self.values(model.seeds(), "ssim_paper") for model in models]
        seeds = min(map(len, rows))
        paper = np.mean([study.TABLE_I[model].ssim_paper for model in study.CAPSULE_ROWS])
        ours = np.mean([row[:seeds] for row in rows], axis=0)
        unit = SCORES["ssim_paper"]._replace(title="mean SSIM of the rows, ours − the paper's")
        return verdicts.within(intervals.pairwise(ours, float(paper)), MARGINS["ssim"], unit)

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
        title = f"accuracy (%) of 10 nearest neighbours on z, {BCAPS_16.title} − {VAE.title}"
        return above_zero(lead, percent(title))

    def ahead(self, a: Model, b: Model, dataset: str, sizes: Sequence[int], metric: str) -> Verdict:
        return all_of(self.beats(a, b, [metric], size, dataset) for size in sizes)

    def rise(self, model: Model, dataset: str, start: int) -> tuple[intervals.Interval, Column]:
        ends = (self.values(model.seeds(size, dataset), "ssim_paper") for size in (10, start))
        title = f"SSIM of {model.title} on {TITLES[dataset]}, at L = 10 − at L = {start}"
        return intervals.difference(*ends), SCORES["ssim_paper"]._replace(title=title)

    def improves(self) -> Verdict:
        return all_of(above_zero(*self.rise(BCAPS, dataset, 2)) for dataset in study.DATASETS)

    def only_the_vae_stalls(self) -> Verdict:
        stall, unit = self.rise(VAE, FASHION, 5)
        stalls = verdicts.within(stall, MARGINS["ssim"], unit)
        return all_of([stalls, above_zero(*self.rise(BCAPS, FASHION, 5))])

    def fashion_gains_more(self) -> Verdict:
        def leads(dataset: str) -> np.ndarray:
            ours, theirs = (self.values(model.seeds(10, dataset), "f1") for model in (BCAPS, VAE))
            seeds = min(len(ours), len(theirs))
            return ours[:seeds] - theirs[:seeds]

        unit = SCORES["f1"]._replace(title="lead in F1 at L = 10, on Fashion-MNIST − on MNIST")
        return above_zero(intervals.difference(leads(FASHION), leads(MNIST)), unit)


def _numbers(c: Claims) -> Iterator[Claim]:
    for model in study.TABLE_I:
        yield match_title(model), partial(c.matches, model), "Table I"


def _readings(c: Claims) -> Iterator[Claim]:
    for title, models in study.READINGS.items():
        yield reading_title(title), partial(c.reading_matches, models), "Ours: each reading"


def _main(c: Claims) -> Iterator[Claim]:
    """Judges the paper's main claims, which the report lists first."""
    for suffix, at_ten, at_two in (
        ("", ("ssim_paper", "f1"), QUALITY),
        (WITH_EXPECTED_Z, (EXPECTED[0], "f1_expected"), EXPECTED),
    ):
        for dataset in TITLES:
            judge = partial(c.beats, BCAPS, VAE, at_ten, 10, dataset)
            yield lead_title(dataset) + suffix, judge, "At L = 10"
        judge = partial(c.beats, BCAPS_16, VAE, at_two)
        yield f"B-Caps {{16, 64}} beats the VAE at L = 2{suffix}", judge, "Table I"


def _at_l_2(c: Claims) -> Iterator[Claim]:
    yield "We match Table II's counts of parameters", c.counts_match, "Table II"
    cost = "A latent dimension costs about 60,000 parameters, against the VAE's 1,000"
    yield cost, c.parameters_per_latent, "Table II"
    sixteen = partial(c.beats, BCAPS_16, BCAPS, QUALITY)
    yield "Sixteen capsules beat eight", sixteen, "Table I"
    larger = partial(c.beats_each, BCAPS_16, (study.BCAPS_32, study.LONG_16))
    yield "More or longer capsules than {16, 64} do not help", larger, "Table I"
    yield "The number of capsules matters more than their size", c.count_matters_more, "Table I"
    yield "The latent space of B-Caps separates the digits better", c.better_separated, "Fig. 3"
    for sigma, (*fixed, driven) in study.SAMPLINGS.items():
        yield noise_title(sigma), partial(c.beats_each, driven, fixed), "Fig. 2"


def _across_l(c: Claims) -> Iterator[Claim]:
    yield "B-Caps improves with L", c.improves, "Fig. 7"
    for dataset, title in TITLES.items():
        ahead, section = partial(c.ahead, BCAPS, VAE, dataset), f"Each L on {title}"
        ssim, f1 = partial(ahead, study.BEYOND_4, "ssim_paper"), partial(ahead, study.FROM_3, "f1")
        yield f"On {title}, B-Caps leads in SSIM beyond L = 4", ssim, section
        yield f"On {title}, B-Caps leads in F1 from L = 3", f1, section
        wide = partial(c.ahead, BCAPS, WIDE_VAE, dataset, study.AGAINST_WIDE, "f1")
        yield f"On {title}, its F1 stays ahead of a VAE with twice the parameters", wide, section
    low = partial(c.ahead, VAE, BCAPS, FASHION, study.LOW, "ssim_paper")
    section = f"Each L on {TITLES[FASHION]}"
    yield "On Fashion-MNIST, the VAE is slightly ahead at low L", low, section
    yield "On Fashion-MNIST, only the VAE stalls from L = 5", c.only_the_vae_stalls, section
    yield "The gain in F1 is larger on Fashion-MNIST", c.fashion_gains_more, "At L = 10"


def _causes(c: Claims) -> Iterator[Claim]:
    for how, (capsule, dense) in CONTROLS.items():
        yield cause_title(how), partial(c.beats, capsule, dense, QUALITY, 10), "Ours: controls"
    yield "B-Caps shows more texture", verdicts.untested("it can only be judged by eye"), "Fig. 6"
    yield (
        "Batch normalisation speeds up learning",
        verdicts.untested("our study of normalisation answers it"),
    )
    yield (
        "Deeper encoders could use standard noise",
        verdicts.untested("our study of depth answers it"),
    )


def table(results: Results) -> verdicts.Groups:
    c = Claims(results)
    findings = [*_main(c), *_at_l_2(c), *_across_l(c), *_causes(c)]
    return verdicts.Groups(
        {
            "The paper's numbers": verdicts.table(_numbers(c)),
            "The paper's findings": verdicts.table(findings),
            "Each reading of the paper": verdicts.table(_readings(c)),
        }
    )

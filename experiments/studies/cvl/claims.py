"""The claims of the CVL paper, each with the test that decides it."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from common.runs.record import Record
from experiments.report import intervals, verdicts
from experiments.report.results import Results
from experiments.report.tables import Column, percent
from experiments.report.verdicts import Claim, Verdict, above_zero, all_of, untested, within
from experiments.studies.cvl import protocol as study
from experiments.studies.cvl.protocol import HEADLINE, KMEANS, RULES, TABLE_2
from experiments.studies.cvl.report import COLUMNS, accuracies, alpha_title, best, measures
from experiments.studies.plan import Run

Alpha = tuple[float, ...]
SKEWED, HALVES = (0.9, 0.1), (0.5, 0.5)
TWO_SOURCES = [alpha for alpha in TABLE_2 if len(alpha) == 2]
THREE_SOURCES = [alpha for alpha in TABLE_2 if len(alpha) == 3]
LOOKALIKES = ((3, 5, 8), (4, 7, 9))
MARGIN = verdicts.MARGINS["accuracy"]
USAGE_MARGIN = 0.02  # Our reading of "equal usage": no capsule is further from 10%.
ALMOST_EACH = 8  # Our reading of "almost each digit".
IN_USE = 0.01  # A capsule is in use if it wins this share of the test images.
BY_EYE = untested("it can only be judged by eye")

# The claims that the summary rests on.
BEATS_KMEANS = "CVL beats k-means on each measure that uses labels"
THIRDS_FAIL = "Equal thirds give models near chance"
ADVICE = TWO_BEAT_THREE, SKEW_HELPS, HEADLINE_IS_BEST = (
    "Two sources beat three",
    "A dominant source beats equal halves",
    "α = (0.7, 0.3) has the best mean",
)


def match_title(alpha: Alpha) -> str:
    return f"We match Table 2's means at α = {alpha_title(alpha)}"


def gap_to_paper(runs: Sequence[Record], alpha: Alpha, rule: str) -> intervals.Interval:
    """Returns our mean accuracy minus the paper's, under one rule of assignment."""
    paper = TABLE_2[alpha][RULES.index(rule)]
    printed = intervals.Sample(paper.mean, paper.sd, len(study.SEEDS))
    return intervals.difference(accuracies(runs, rule), printed)


class Claims:
    def __init__(self, results: Results) -> None:
        self._results = results

    def runs(self, alpha: Alpha = HEADLINE) -> list[Record]:
        return self._results.need(study.table_2_runs(alpha))

    def kmeans(self) -> dict:
        return self._results.need([KMEANS])[0].metrics

    def by_seed(self, alphas: Sequence[Alpha], value: Callable[[Record], float]) -> np.ndarray:
        """Returns each seed's mean over these rows of Table 2."""
        return np.mean([[value(run) for run in self.runs(alpha)] for alpha in alphas], axis=0)

    def matches(self, alpha: Alpha, runs: Sequence[Run]) -> Verdict:
        return all_of(
            within(
                gap_to_paper(self._results.need(runs), alpha, rule),
                MARGIN,
                percent(f"mean accuracy by {rule}, ours − the paper's"),
            )
            for rule in RULES
        )

    def against_kmeans(self, signs: dict[str, int]) -> Verdict:
        parts = []
        for name, sign in signs.items():
            sides = {
                "CVL's mean": [measures(run.metrics)[name] for run in self.runs()],
                "k-means": self.kmeans()[name],
            }
            first, second = sides if sign > 0 else reversed(sides)
            unit = COLUMNS[name]._replace(title=f"{COLUMNS[name].title}, {first} − {second}")
            parts.append(above_zero(intervals.pairwise(sides[first], sides[second]), unit))
        return all_of(parts)

    def labels_score_poorly(self) -> Verdict:
        kmeans, labels = self.kmeans(), self.kmeans()["labels"]
        return verdicts.exact(
            labels["vrc"] < kmeans["vrc"] and labels["dbi"] > kmeans["dbi"],
            f"VRC {labels['vrc']:.0f} against {kmeans['vrc']:.0f}; "
            f"DBI {labels['dbi']:.2f} against {kmeans['dbi']:.2f}",
        )

    def loss_picks_accuracy(self) -> Verdict:
        rows = [self.runs(alpha) for alpha in TABLE_2]
        picked = [accuracies([best(runs)])[0] for runs in rows]
        means = [float(np.mean(accuracies(runs))) for runs in rows]
        hits = sum(a == max(accuracies(runs)) for a, runs in zip(picked, rows, strict=True))
        title = f"its accuracy − its row's mean (it is the best in {hits} of {len(rows)} rows)"
        return above_zero(intervals.pairwise(picked, means), percent(title))

    def losses_agree(self) -> Verdict:
        def variation(metric: str) -> list[float]:
            rows = ([run.metrics[metric] for run in self.runs(alpha)] for alpha in TABLE_2)
            return [float(np.std(values, ddof=1) / np.mean(values)) for values in rows]

        gap = intervals.pairwise(variation("accuracy_activation"), variation("loss"))
        return above_zero(gap, percent("coefficient of variation (%), accuracy − loss"))

    def rule_gaps(self, alphas: Sequence[Alpha]) -> tuple[intervals.Interval, Column]:
        gap = intervals.pairwise(
            self.by_seed(alphas, lambda run: run.metrics["accuracy_activation"]),
            self.by_seed(alphas, lambda run: run.metrics["accuracy_reconstruction"]),
        )
        return gap, percent("mean accuracy over the rows, by activation − by reconstruction")

    def rules_on_par(self) -> Verdict:
        gap, unit = self.rule_gaps(list(TABLE_2))
        return within(gap, MARGIN, unit)

    def activation_leads(self) -> Verdict:
        return above_zero(*self.rule_gaps(TWO_SOURCES))

    def usage_is_balanced(self) -> Verdict:
        gaps = [
            max(abs(value - 0.1) for name, value in run.history[-1].items() if "mean_rank" in name)
            for run in self.runs()
        ]
        title = "largest distance of a capsule's share from 10% in the last epoch, in points"
        return within(intervals.mean(gaps), USAGE_MARGIN, percent(title))

    def digits_have_capsules(self) -> Verdict:
        counts = [len(set(run.arrays["class_activations"].argmax(axis=1))) for run in self.runs()]
        bar = ALMOST_EACH - 0.5
        listed = ", ".join(map(str, counts))
        unit = Column(f"different leading capsules (the seeds have {listed}) − our bar", 1)
        return above_zero(intervals.pairwise(counts, bar), unit)

    def lookalikes_share_capsules(self) -> Verdict:
        pairs = list(itertools.combinations(range(10), 2))
        alike = np.array([any({a, b} <= set(group) for group in LOOKALIKES) for a, b in pairs])
        correlations = np.array(  # [seeds, pairs]
            [np.corrcoef(x.arrays["class_activations"])[*np.transpose(pairs)] for x in self.runs()]
        )
        sides = (correlations[:, chosen].mean(axis=1) for chosen in (alike, ~alike))
        title = "correlation of mean activations, within the sets − of other pairs"
        return above_zero(intervals.pairwise(*sides), Column(title, 2))

    def beats(self, winners: Sequence[Alpha], losers: Sequence[Alpha], title: str = "") -> Verdict:
        title = title or f"{alpha_title(winners[0])} − {alpha_title(losers[0])}"
        sides = (self.by_seed(rows, lambda run: accuracies([run])[0]) for rows in (winners, losers))
        return above_zero(intervals.difference(*sides), percent(f"mean accuracy, {title}"))

    def skew_helps(self) -> Verdict:
        return all_of(self.beats([alpha], [HALVES]) for alpha in (SKEWED, HEADLINE))

    def headline_is_best(self) -> Verdict:
        return all_of(self.beats([HEADLINE], [alpha]) for alpha in TABLE_2 if alpha != HEADLINE)

    def headline_is_steadier(self) -> Verdict:
        ratio = intervals.log_sd_ratio(accuracies(self.runs(SKEWED)), accuracies(self.runs()))
        return above_zero(
            ratio, Column("log of the sd of the accuracy, (0.9, 0.1) − (0.7, 0.3)", 2)
        )

    def skewed_gives_best_model(self) -> Verdict:
        picked = {alpha: best(self.runs(alpha)) for alpha in TABLE_2}
        run = picked.pop(SKEWED)
        lead = accuracies([run])[0] - max(accuracies(list(picked.values())))
        sizes = run.metrics["cluster_sizes"]
        evidence = (
            f"of each row's five seeds, the one with the lowest loss: it leads by "
            f"{percent('').show(lead, '+')} points; its smallest cluster has {min(sizes)} images"
        )
        return verdicts.exact(lead > 0 and min(sizes) < IN_USE * sum(sizes), evidence)

    def thirds_are_near_chance(self) -> Verdict:
        runs = self.runs(study.THIRDS)
        labels = runs[0].arrays["labels"]
        lead = intervals.pairwise(accuracies(runs), np.bincount(labels).max() / len(labels))
        return within(lead, MARGIN, percent("mean accuracy, equal thirds − one single cluster"))

    def lower_rows_waste_capsules(self) -> Verdict:
        def in_use(run: Record) -> float:
            sizes = np.array(run.metrics["cluster_sizes"])
            return float(np.sum(sizes >= IN_USE * sizes.sum()))

        sides = (self.by_seed(rows, in_use) for rows in (list(TABLE_2)[:2], list(TABLE_2)[2:]))
        unit = Column("capsules that win 1% of the images, upper rows − lower rows", 1)
        return above_zero(intervals.difference(*sides), unit)

    def trails_the_state_of_the_art(self) -> Verdict:
        gap = intervals.pairwise(min(study.TABLE_3.values()), accuracies(self.runs()))
        return above_zero(gap, percent("accuracy, the lowest of the others − CVL's mean"))


def _numbers(c: Claims) -> Iterator[Claim]:
    for alpha in TABLE_2:
        yield match_title(alpha), partial(c.matches, alpha, study.table_2_runs(alpha)), "Table 2"


def printed_title(alpha: Alpha) -> str:
    return f"The equations as printed give Table 2's means at α = {alpha_title(alpha)}"


def _as_printed(c: Claims, results: Results) -> Iterator[Claim]:
    for alpha in TABLE_2:
        judge = partial(c.matches, alpha, results.pinned(study.printed_runs(alpha)))
        yield printed_title(alpha), judge, "Ours: each reading"


def _findings(c: Claims) -> Iterator[Claim]:
    """Judges the paper's findings, with the main ones first."""
    sections: dict[str, dict[str, Callable[[], Verdict]]] = {
        "Table 1": {
            BEATS_KMEANS: partial(c.against_kmeans, dict.fromkeys(study.MEASURES[:5], 1)),
        },
        "Fig. 8": {"Capsules are used equally under boosting": c.usage_is_balanced},
        "Fig. 9": {
            "Almost each digit has a leading capsule of its own": c.digits_have_capsules,
            "The digits {3, 5, 8} share capsules, and so do {4, 7, 9}": c.lookalikes_share_capsules,
        },
        "Table 2": {
            "Assignments by activation and by reconstruction are on par": c.rules_on_par,
            "With two sources, activation is slightly ahead": c.activation_leads,
            TWO_BEAT_THREE: partial(c.beats, TWO_SOURCES, THREE_SOURCES, "two sources − three"),
            SKEW_HELPS: c.skew_helps,
            THIRDS_FAIL: c.thirds_are_near_chance,
            HEADLINE_IS_BEST: c.headline_is_best,
            "α = (0.7, 0.3) varies less than (0.9, 0.1)": c.headline_is_steadier,
            "α = (0.9, 0.1) gives the best model, with an almost empty cluster": (
                c.skewed_gives_best_model
            ),
            "The run with the lowest loss is the more accurate": c.loss_picks_accuracy,
            "Final losses differ less between seeds than accuracies do": c.losses_agree,
            "Table 2's lower three rows use fewer capsules": c.lower_rows_waste_capsules,
        },
    }
    for section, judges in sections.items():
        yield from ((title, judge, section) for title, judge in judges.items())
    structure = partial(c.against_kmeans, {"vrc": -1, "dbi": 1})
    yield "k-means beats CVL on VRC and DBI", structure, "Table 1"
    yield "The labels also score below k-means on VRC and DBI", c.labels_score_poorly, "Table 1"
    yield "CVL trails the methods of Table 3", c.trails_the_state_of_the_art, "Table 3"
    yield "Prototypes look like digits", BY_EYE, "Fig. 10"
    yield "k-means splits 0 and 1 by their slant", BY_EYE, "Fig. 10"
    yield "Transitions between prototypes are smooth", BY_EYE, "Fig. 11"


def table(results: Results) -> verdicts.Groups:
    claims = Claims(results)
    return verdicts.Groups(
        {
            "The paper's numbers": verdicts.table(_numbers(claims)),
            "The paper's findings": verdicts.table(_findings(claims)),
            "The equations as printed": verdicts.table(_as_printed(claims, results)),
        }
    )

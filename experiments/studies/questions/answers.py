"""Applies each question's rule to its runs, and words the answer."""

import collections
from typing import NamedTuple

from common.runs.record import Record
from experiments.report import curves, wording
from experiments.report.intervals import Interval
from experiments.report.paired import Row, Score, metric
from experiments.report.results import Missing, Results
from experiments.report.tables import Column
from experiments.report.verdicts import MARGINS
from experiments.studies.questions import protocol as study

LAST_FORMAT_WITH_EM_FAULT = 3


def _under_pgd(run: Record, strength: float = study.JUDGED_STRENGTH) -> float:
    rows = run.metrics["robustness"]
    return curves.along(rows, "pgd", "mse")[curves.along(rows, "pgd", "strength").index(strength)]


ACCURACY, BY_RECONSTRUCTION = (
    Score(Column(f"Accuracy by {rule} (%)", 1, 100), metric(f"accuracy_{rule}"), unit="points")
    for rule in ("activation", "reconstruction")
)
AGREEMENT = Score(Column("The two rules agree", 2), metric("rule_agreement"))
SSIM = Score(Column("SSIM, range 1"), metric("ssim"))
ERROR = Score(Column("MSE", 4), metric("mse"))
FINAL_ERROR = Score(Column("MSE at the end", 4), metric("mse"))
MEAN_ERROR = Score(Column("MSE, mean of the epochs", 4), lambda run: run.curve("test_mse").mean())
CLEAN = Score(Column("MSE when clean", 4), lambda run: _under_pgd(run, 0.0))
ATTACKED = Score(Column("MSE under PGD", 4), _under_pgd)
RISE = Score(Column("Rise of the MSE", 4), lambda run: _under_pgd(run) - _under_pgd(run, 0.0))


def finished(results: Results, rows: study.Rows) -> list[Row]:
    """Returns the rows with the runs that are finished."""
    return [
        Row([title], {n: results.records[n] for n in results.names(runs)}, results.note(runs))
        for title, runs in rows.items()
    ]


def _against_first(results: Results, rows: study.Rows, score: Score) -> dict[str, Interval]:
    """Returns each later row minus the first, or raises `Missing` if one lacks two seeds."""
    baseline, *others = finished(results, rows)
    changes = {}
    for row in others:
        if not (change := row.minus(baseline, score)) or change.half is None:
            raise Missing
        changes[row.labels[0]] = change
    return changes


def _side(interval: Interval, above: str, below: str, neither: str, mark: float = 0.0) -> str:
    low, high = interval.ends
    return above if low > mark else below if high < mark else neither


def _words(interval: Interval, score: Score) -> str:
    return wording.difference(interval, score.column, score.unit)


def _training(results: Results) -> str:
    """Says how long each run of the study trained."""
    config = results.plan.config(results.plan.study.runs[0]).to_dict()
    if not config["train_size"]:
        return wording.count(config["epochs"], "epoch")
    return wording.count(config["epochs"] * config["train_size"] // config["batch_size"], "step")


class Answer(NamedTuple):
    verdict: str  # The README shows this alone, so it says what the verdict is limited to.
    evidence: str


def mixers(results: Results) -> Answer:
    gains = _against_first(results, study.MIXERS.panels["CVL"], ACCURACY)
    side = _side(gains["CV sampling"], "it helps", "it harms", "no difference shows")
    cv, mixup, cutmix = (_words(gain, ACCURACY) for gain in gains.values())
    evidence = (
        f"Compared with no mixing, the accuracy is {cv} with CV sampling. "
        f"With mixup it is {mixup}, and with CutMix {cutmix}."
    )
    return Answer(f"After {_training(results)}, {side}", evidence)


def routings(results: Results) -> Answer:
    sides, sentences = [], []
    for model, score, name, if_higher, if_lower in (
        ("CVL", ACCURACY, "accuracy by activation", "better", "worse"),
        ("B-Caps", ERROR, "MSE", "worse", "better"),
    ):
        titles_by_side, sizes = collections.defaultdict(list), []
        for title, change in _against_first(results, study.ROUTING.panels[model], score).items():
            if side := _side(change, if_higher, if_lower, ""):
                titles_by_side[side].append(title)
                sizes.append(f"{_words(change, score)} with {title}")
        if not sizes:
            sides.append(f"no difference shows in {model}")
            continue
        ways = (f"{side} with {wording.series(titles)}" for side, titles in titles_by_side.items())
        sides.append(f"{model} does {' but '.join(ways)}")
        sentences.append(
            f"Compared with dynamic routing, the {name} of {model} is {wording.series(sizes)}."
        )
    em = _against_first(results, study.ROUTING.panels["CVL"], BY_RECONSTRUCTION)[study.EM]
    sentences.append(
        f"By reconstruction, CVL's accuracy with EM routing is {_words(em, BY_RECONSTRUCTION)}."
    )
    verdict = f"After {_training(results)}, and against dynamic routing, {', and '.join(sides)}"
    if results.plan.version <= LAST_FORMAT_WITH_EM_FAULT:
        verdict += ". These runs had a fault in EM routing, so they do not judge that method"
        sentences.append(
            "In these runs, EM routing left all capsules of CVL at nearly the same length. That "
            "was a fault of our layer, and it may be all that the rows of EM routing measure."
        )
    return Answer(verdict, " ".join(sentences))


def depth(results: Results) -> Answer:
    changes = _against_first(results, study.DEPTH.panels["B-Caps"], ERROR)
    verdict = f"After {_training(results)}, " + _side(
        changes[study.DEEP_STANDARD], "it cannot", "it can", "we cannot tell", MARGINS["mse"]
    )
    standard, wishart, std = (
        _words(changes[title], ERROR)
        for title in (study.DEEP_STANDARD, study.DEEP_WISHART, study.DEEP_STANDARD_STD)
    )
    return Answer(
        verdict,
        f"With N(0, 1) in place of the batch's statistics, the deep encoder's MSE is {standard}. "
        f"With variational routing too, it is {wishart}. If σ is read as a standard deviation, "
        f"which lets the noise shrink, it is {std}.",
    )


def _in_each_panel(
    results: Results,
    question: study.Question,
    score: Score,
    words: tuple[str, str, str],
    where: str,
) -> tuple[str, str]:
    """Judges each panel's second row against its first. Returns the verdict and the changes."""
    changes = {
        title: next(iter(_against_first(results, rows, score).values()))
        for title, rows in question.panels.items()
    }
    sides = {title: _side(change, *words) for title, change in changes.items()}
    verdict = ", and ".join(f"{side} {where} {title}" for title, side in sides.items())
    if len(distinct := set(sides.values())) == 1:
        verdict = distinct.pop()
    parts = (f"{_words(change, score)} {where} {title}" for title, change in changes.items())
    return verdict, ", and ".join(parts)


def robustness(results: Results) -> Answer:
    words = ("no, it is less robust", "yes", "no difference shows")
    verdict, changes = _in_each_panel(results, study.ROBUSTNESS, RISE, words, "on")
    return Answer(
        verdict[0].upper() + verdict[1:],
        f"Compared with the VAE's, the rise of its error under PGD is {changes}.",
    )


def normalisation(results: Results) -> Answer:
    words = ("it slows learning", "it speeds learning up", "no difference shows")
    verdict, changes = _in_each_panel(results, study.BATCH_NORM, MEAN_ERROR, words, "at")
    verdict = f"Over the first {_training(results)}, {verdict}"
    return Answer(verdict, f"With it, the MSE over the first epochs is {changes}.")

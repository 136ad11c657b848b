"""The statements about CVL that the report, the README and the manual share."""

from statistics import fmean

from experiments.report import paired, wording
from experiments.report.results import Results
from experiments.report.summaries import require, require_verdict
from experiments.report.verdicts import FAILS, HOLDS, UNDECIDED, Groups
from experiments.studies.cvl import ablations, claims
from experiments.studies.cvl import protocol as study
from experiments.studies.cvl.protocol import HEADLINE, TABLE_2
from experiments.studies.cvl.report import ROUNDED, accuracies, alpha_title


def _beats_kmeans(results: Results, judged: Groups) -> str:
    require_verdict(judged, claims.BEATS_KMEANS, HOLDS)
    ours = ROUNDED.show(fmean(accuracies(results.need(study.table_2_runs(HEADLINE)))))
    kmeans = ROUNDED.show(results.need([study.KMEANS])[0].metrics["accuracy"])
    return (
        "**[CVL beats k-means](#table-1-cvl-against-k-means), as the paper says.** "
        f"Its mean accuracy on MNIST is {ours}%, against {kmeans}%."
    )


def _table_2(results: Results, judged: Groups) -> str:
    verdicts = [judged.verdict(claims.match_title(alpha)) for alpha in TABLE_2]
    require(HOLDS not in verdicts and FAILS in verdicts, "no row of Table 2 is confirmed")
    gaps = (
        claims.gap_to_paper(results.need(study.table_2_runs(alpha)), alpha, rule).centre
        for alpha in TABLE_2
        for rule in study.RULES
    )
    require(min(gaps) > 0, "ours is higher in every row of Table 2")
    require_verdict(judged, claims.THIRDS_FAIL, FAILS)
    for advice in claims.ADVICE:
        require_verdict(judged, advice, UNDECIDED)
    return (
        "**[We do not reproduce Table 2](#table-2-accuracy--for-each-α).** Ours is higher in all "
        f"five rows: {verdicts.count(FAILS)} clearly miss the paper's, and none is confirmed. "
        "Ours does not fail at equal shares, as the paper's does, and it does not confirm the "
        "paper's advice on α."
    )


def _as_printed(results: Results, judged: Groups) -> str:
    """Gives numbers and no judgement until every run is there."""
    rows = {alpha: results.finished(results.pinned(study.printed_runs(alpha))) for alpha in TABLE_2}
    runs, planned = [run for row in rows.values() for run in row], len(TABLE_2) * len(study.SEEDS)
    opening = "**Our default makes choices that the paper does not.**"
    subject = "[the equations as printed](#ours-each-reading-of-table-2)"
    if not runs:
        return f"{opening} None of the {planned} runs of {subject} is finished."
    alpha = HEADLINE if rows[HEADLINE] else next(alpha for alpha in rows if rows[alpha])
    accuracy = ROUNDED.show(fmean(accuracies(rows[alpha])))
    seeds = wording.count(len(rows[alpha]), "seed")
    words = (
        f"{opening} With {subject}, accuracy at α = {alpha_title(alpha)} is {accuracy}% ({seeds})."
    )
    if len(runs) < planned:
        return f"{words} That table has only {len(runs)} of its {planned} runs so far."
    if all(judged.verdict(claims.printed_title(alpha)) != HOLDS for alpha in TABLE_2):
        words += " They confirm no row of Table 2 either."
    if collapsed := sum(map(paired.has_collapsed, runs)):
        words += f" In {collapsed} of their {planned} runs, one capsule takes nearly every image."
    return words


def _parts(results: Results, judged: Groups) -> str:
    changes = {label: ablations.change(results, label) for label in study.ABLATIONS}
    changes["no_floor"] = ablations.change_without_floor(results)
    known = {label: x for label, x in changes.items() if x and x.half is not None}
    require(known.keys() == changes.keys(), "every ablation has several seeds")
    for label in ("no_activation", "no_boosting"):
        require(known[label].ends[1] < 0, f"the ablation {label} loses accuracy")
    for label in ("no_clustering", "no_similarity", "no_sampling"):
        low, high = known[label].ends
        require(low < 0 < high, f"the ablation {label} shows no difference")
    activation, boosting, without_floor = (
        -known[label].centre for label in ("no_activation", "no_boosting", "no_floor")
    )
    require(0 < without_floor < boosting / 2, "our floor causes most of the cost of no boosting")
    return (
        "**[Our ablations](#ours-ablations) find a use for only two of CVL's additions.** Without "
        f"the activation loss, accuracy falls by {ROUNDED.show(activation)} points. Without "
        f"boosting it falls by {ROUNDED.show(without_floor)}, or by {ROUNDED.show(boosting)} under "
        "our default, which changes Eq. 20. Five seeds show no gain from mixing the images, or "
        "from the clustering and similarity losses."
    )


STATEMENTS = (_beats_kmeans, _table_2, _as_printed, _parts)

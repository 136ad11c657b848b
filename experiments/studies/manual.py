"""Writes the recorded results into the README and the manual, so that no figure is kept by hand.

A page marks each such part with `<!-- make report: NAME -->` and `<!-- end -->`. A name may go on
with "of" and some arguments.
"""

import functools
import itertools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from common import files
from experiments.benchmark import output
from experiments.report import summaries, verdicts, wording
from experiments.report.results import Results
from experiments.report.tables import ABSENT, Column, Markdown, Table, link, spread
from experiments.studies import reports
from experiments.studies.bcaps import claims as bcaps_claims
from experiments.studies.bcaps import protocol as bcaps
from experiments.studies.bcaps.report import MSE, SSIM
from experiments.studies.cvl import ablations
from experiments.studies.cvl import claims as cvl_claims
from experiments.studies.cvl import protocol as cvl
from experiments.studies.cvl.report import ROUNDED, accuracies, alpha_title, printed_means
from experiments.studies.folder import StudyFolder
from experiments.studies.generation import report as generation
from experiments.studies.guided import claims as guided_claims
from experiments.studies.guided import protocol as guided
from experiments.studies.photos import report as photos
from experiments.studies.plan import Run
from experiments.studies.questions import protocol as questions
from experiments.studies.questions.report import REPORTS
from experiments.studies.templates import report as templates

BLOCK = re.compile(r"(<!-- make report: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
RESULTS = "RESULTS/"  # In a link, it stands for the way from the page to the recorded results.
FALL = 0.09  # A stuck capsule shows as a fall in accuracy of at least this much.
TITLES = {"cvl": "CVL", "bcaps": "B-Caps", "guided": "Guided clustering (ours)"}
TITLES["generation"] = "Samples from B-Caps (ours)"


def _set_and_sizes(run: dict[str, Any]) -> list[Any]:
    """Returns the first cells of a row for a record of `generation.small_sets`."""
    sizes = (f"{run['provenance'][f'{split}_images']:,}" for split in ("train", "test"))
    return [Path(run["config"]["dataset"]).stem, run["config"]["latent_dim"], *sizes]


class Blocks:
    """Each public method returns the Markdown of the block with its name."""

    def __init__(self, recorded: Path) -> None:
        self._recorded = recorded
        self._results = functools.cache(lambda name: Results(StudyFolder(recorded / name)))
        self._verdicts = functools.cache(self._judge)

    def _judge(self, study: str) -> verdicts.Groups:
        judge = reports.CONTENTS[study].claims
        assert judge
        return judge(self._results(study))

    def _mean(self, study: str, runs: list[Run], metric: str, column: Column) -> str:
        values = [run.metrics[metric] for run in self._results(study).finished(runs)]
        return column.show(spread(values) if values else None)

    def _summary(self, study: str) -> str:
        """Returns the study's statements. It raises an error if its records contradict one."""
        results, statements = self._results(study), reports.CONTENTS[study].summary
        summary = summaries.whole(statements, results, self._verdicts(study))
        summary = summary.replace("](#", f"]({RESULTS}{study}/report.md#")
        note = f"These runs were recorded with {results.old_defaults}, which is not the default."
        return summary + f"\n\n{note}" * bool(results.old_defaults)

    def cvl_summary(self) -> str:
        return self._summary("cvl")

    def bcaps_summary(self) -> str:
        return self._summary("bcaps")

    def cvl_headline(self) -> Table:
        table, results = (
            Table(["Accuracy (%) at α", "Paper", "Our default", "As printed"]),
            self._results("cvl"),
        )
        for alpha in cvl.TABLE_2:
            ours, printed = (
                self._mean("cvl", runs, "accuracy_activation", ROUNDED)
                for runs in (cvl.table_2_runs(alpha), cvl.printed_runs(alpha))
            )
            if (seeds := len(results.finished(cvl.printed_runs(alpha)))) < len(cvl.SEEDS):
                printed = f"{printed} ({wording.count(seeds, 'seed')})" if seeds else "not yet run"
            table.add(alpha_title(alpha), printed_means(alpha)[0], ours, printed)
        return table

    def cvl_repeated(self) -> str:
        """Sets the default's runs in Table 2 beside those in the study of mixers, at one epoch."""
        in_table = self._results("cvl").need(cvl.table_2_runs(cvl.HEADLINE))
        others = self._results("mixers").finished(questions.MIXERS.panels["CVL"]["CV sampling"])
        epochs = others[0].config["epochs"]
        first, again = (
            [run.curve("test_accuracy_activation")[epochs - 1] for run in runs]
            for runs in (in_table, others)
        )
        summaries.require(np.mean(first) > np.mean(again), "the runs of Table 2 may be lucky")
        return (
            f"Our default's five runs at {alpha_title(cvl.HEADLINE)} may be lucky ones. After "
            f"{epochs} epochs they stood at {ROUNDED.show(spread(first))}%, where {len(others)} "
            f"runs of the same settings in [another study]({RESULTS}mixers/report.md#cvl) reached "
            f"{ROUNDED.show(spread(again))}%."
        )

    def bcaps_headline(self) -> Table:
        header = ["SSIM on MNIST", "Paper, L = 2", "Ours, L = 2", "L = 10", "L = 10, without noise"]
        table = Table(header)
        models = {"B-Caps": bcaps.BCAPS, "The plain VAE": bcaps.VAE}
        models["A dense encoder with the sampling of B-Caps"] = bcaps.DENSE_CODE
        scores = (2, "ssim_paper"), (10, "ssim_paper"), (10, "ssim_paper_expected")
        for title, model in models.items():
            paper = bcaps.TABLE_I.get(model)
            ours = (self._mean("bcaps", model.seeds(size), name, SSIM) for size, name in scores)
            table.add(title, SSIM.show(paper.ssim_paper if paper else None), *ours)
        return table

    def guided_headline(self) -> str:
        mnist, fashion = (
            ROUNDED.show(float(np.mean(accuracies(self._results("guided").need(trial.runs)))))
            for trial in (guided.MNIST, guided.FASHION)
        )
        capsules = guided_claims.PARTS["plain_head"]
        summaries.require_verdict(self._verdicts("guided"), capsules, verdicts.UNDECIDED)
        return (
            "**[Guided clustering](docs/guided.md)**, `--preset=guided`, trains CVL's network on "
            f"clusters from a graph of similar images. It reaches {mnist}% on MNIST and {fashion}% "
            "on Fashion-MNIST. The graph earns that: a network without capsules does about as well."
        )

    def templates(self) -> str:
        return templates.answer(self._results("templates"))

    def cvl_table(self) -> Table:
        header = [title for rule in cvl.RULES for title in (f"By {rule}: paper", "Ours")]
        table, judged = Table(["α", *header, "We match"]), self._verdicts("cvl")
        for alpha in cvl.TABLE_2:
            cells = []
            for rule, paper in zip(cvl.RULES, printed_means(alpha), strict=True):
                ours = self._mean("cvl", cvl.table_2_runs(alpha), f"accuracy_{rule}", ROUNDED)
                cells += [paper, ours]
            table.add(alpha_title(alpha), *cells, judged.verdict(cvl_claims.match_title(alpha)))
        return table

    def bcaps_table(self) -> Table:
        table = Table(["Model", "SSIM: paper", "Ours", "MSE: paper", "Ours", "We match"])
        judged = self._verdicts("bcaps")
        for model, paper in bcaps.TABLE_I.items():
            table.add(
                model.title,
                SSIM.show(paper.ssim_paper),
                self._mean("bcaps", model.seeds(), "ssim_paper", SSIM),
                f"{paper.mse:.3f}",
                self._mean("bcaps", model.seeds(), "mse", MSE),
                judged.verdict(bcaps_claims.match_title(model)),
            )
        return table

    def tally(self) -> Table:
        table = Table(["Report", "Runs recorded", *verdicts.KINDS])
        for study, title in TITLES.items():
            results, groups = self._results(study), self._verdicts(study).values()
            finished, planned = np.add(results.progress(extra=False), results.progress(extra=True))
            pages = f"{link(title, f'{study}/report.md')} ({link('HTML', f'{study}/report.html')})"
            counts = (sum(len(group.titles(kind)) for group in groups) for kind in verdicts.KINDS)
            table.add(Markdown(pages), f"{finished} of {planned}", *counts)
        return table

    def questions(self) -> Table:
        table = Table(["Question", "Answer"], labels=2)
        for name, report in REPORTS.items():
            answer = report.answer(self._results(name))
            question = link(report.question.question, f"{RESULTS}{name}/report.md")
            table.add(question, f"{answer.verdict}." if answer else "It is not yet run.")
        return table

    def photos(self) -> str:
        return photos.answer(self._results("photos"))

    def generation(self) -> Table:
        return generation.overview(self._results("generation"))

    def small_sets(self) -> Table:
        table = Table(["Set", "L", "Trained on", "Held out", "B-Caps", "PCA", "Ratio"])
        for run in files.read_json(self._recorded / "generation" / "small_sets.json")["runs"]:
            ours, pca = run["metrics"]["mse_expected"], run["metrics"]["mse_pca"]
            table.add(*_set_and_sizes(run), MSE.show(ours), MSE.show(pca), f"{ours / pca:.2f}")
        return table

    def convolutional(self) -> Table:
        table = Table(["Set", "L", "Trained on", "Held out", "B-Caps", "VAE", "PCA", "Cosines"])
        capsules, plain = (
            files.read_json(self._recorded / f"{name}.json")["runs"]
            for name in ("convolutional", "convolutional_vae")
        )
        on_same_images = {run["provenance"]["data_hash"]: run["metrics"] for run in plain}
        for run in capsules:
            others = on_same_images[run["provenance"]["data_hash"]]
            errors = [others[name] for name in ("mse_expected", "mse_pca", "mse_cosine")]
            table.add(
                *_set_and_sizes(run), *map(MSE.show, (run["metrics"]["mse_expected"], *errors))
            )
        return table

    def search(self) -> Table:
        columns = {f"accuracy_{rule}": Column(f"By {rule} (%)", 1, 100) for rule in cvl.RULES}
        columns["rule_agreement"] = Column("The rules agree", 2)
        columns["losing_activation"] = Column("Losing activation", 2)
        columns |= {"silhouette": Column("Silhouette", 2), "vrc": Column("VRC", 0)}
        table = Table(
            ["Run", "Epochs", *(column.title for column in columns.values()), "Capsules in use"]
        )
        for path in sorted(self._recorded.glob("search/runs/*/result.json")):
            run, name = files.read_json(path), path.parent.name
            sizes = np.array(run["metrics"]["cluster_sizes"])
            cells = (column.show(run["metrics"][key]) for key, column in columns.items())
            in_use = np.sum(sizes >= cvl_claims.IN_USE * sizes.sum())
            table.add(
                link(name, f"runs/{name}/result.json"), run["config"]["epochs"], *cells, in_use
            )
        return table

    def wide(self) -> Table:
        rules = (f"By {rule} (%)" for rule in cvl.RULES)
        table = Table(
            ["α", "Source", "Runs", *rules, "Runs with half the images in one cluster"], labels=2
        )
        runs = files.read_json(self._recorded / "search" / "wide.json")["runs"]
        for alpha in (cvl.HEADLINE, cvl.THIRDS):
            table.add(
                alpha_title(alpha), "the paper", len(cvl.SEEDS), *printed_means(alpha), ABSENT
            )
            scores = [run["metrics"] for run in runs if tuple(run["alpha"]) == alpha]
            means = (spread([each[f"accuracy_{rule}"] for each in scores]) for rule in cvl.RULES)
            sizes = np.array([each["cluster_sizes"] for each in scores])
            lopsided = np.sum(2 * sizes.max(axis=1) >= sizes.sum(axis=1))
            table.add("", "the wide network", len(scores), *map(ROUNDED.show, means), lopsided)
        return table

    def floor(self) -> Table:
        """Sets recorded runs of CVL beside the same seeds without the floor of Eq. 20."""
        header = ["Fallen epochs", "Without the floor", "Final accuracy (%)", "Without the floor"]
        table, results = Table(["Runs", *header]), self._results("cvl")
        rows = {f"α = {alpha_title(alpha)}": cvl.table_2_runs(alpha) for alpha in cvl.TABLE_2}
        rows["The ablation without boosting"] = cvl.ablation_runs("no_boosting")
        for title, runs in rows.items():
            floored = [run.history for run in results.finished(runs)]
            both = [
                np.array([[row["test_accuracy_activation"] for row in run] for run in histories])
                for histories in (floored, ablations.without_floor(results, runs).values())
            ]
            falls = (np.maximum.accumulate(curves, axis=1) - curves for curves in both)
            table.add(
                title,
                *(f"{np.sum(fall > FALL)} of {fall.size}" for fall in falls),
                *(ROUNDED.show(spread([*curves[:, -1]])) for curves in both),
            )
        return table

    def capsnet(self) -> str:
        metrics = files.read_json(self._recorded / "capsnet.json")["metrics"]
        return f"It classifies {metrics['test_accuracy']:.2%} of MNIST's test images correctly."

    def _layers(self, name: str) -> Any:
        return files.read_json(self._recorded / "layers.json")[name]

    def efficient_capsnet(self) -> str:
        words = "With {parameters:,} parameters, it gets {test_accuracy:.2%} of the test set right."
        return words.format(**self._layers("efficient_capsnet")["metrics"])

    def routings(self) -> Table:
        columns = {
            "accuracy": Column("Accuracy (%)", 1, 100),
            "rotated": Column("Rotated (%)", 1, 100),
        }
        columns["step_ms"] = Column("A step (ms)", 1)
        table = Table(["Routing", "Parameters", *(column.title for column in columns.values())])
        by_routing = itertools.groupby(self._layers("routings")["runs"], lambda run: run["routing"])
        for routing, group in by_routing:
            runs, title = list(group), "none: convolutions" if routing == "none" else routing
            cells = (each.show(spread([run[key] for run in runs])) for key, each in columns.items())
            table.add(title, f"{runs[0]['parameters']:,}", *cells)
        return table

    def benchmark(self, *groups: str) -> Table:
        stored = files.read_json(self._recorded.parent / "benchmark" / "benchmark.json")["groups"]
        return output.table(
            [output.Row.from_dict(row) for x in groups for row in stored[x]["rows"]]
        )

    def gpu_check(self) -> str:
        return "\n".join(line for line in self._layers("check_gpu")["output"] if "|" in line)


def updated_pages(recorded: Path) -> dict[Path, str]:
    """Returns the text that each page with a block should have."""
    blocks, root = Blocks(recorded), recorded.parents[1]

    def filled(page: Path, match: re.Match) -> str:
        name, _, arguments = match[2].partition(" of ")
        content: Callable = getattr(blocks, name.replace(" ", "_"))
        way = Path(os.path.relpath(recorded, page.parent)).as_posix()
        text = str(content(*arguments.split())).replace(RESULTS, f"{way}/".removeprefix("./"))
        return f"{match[1]}{text}\n\n{match[3]}"

    pages = [root / "README.md", *root.glob("docs/*.md"), *recorded.rglob("README.md")]
    texts = {page: page.read_text(encoding="utf-8") for page in pages}
    return {
        page: BLOCK.sub(functools.partial(filled, page), text)
        for page, text in texts.items()
        if BLOCK.search(text)
    }


def write(recorded: Path) -> None:
    for page, text in updated_pages(recorded).items():
        files.write_text(page, text)

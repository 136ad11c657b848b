"""Writes the recorded results into the README and the manual, so that no figure is kept by hand.

A page marks each such part with `<!-- make report: NAME -->` and `<!-- end -->`. A name may go on
with "of" and some arguments.
"""

import functools
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from common import files
from common.runs import record
from experiments.benchmark import output
from experiments.report import verdicts
from experiments.report.results import Results
from experiments.report.tables import ABSENT, Column, Markdown, Table, link, spread
from experiments.studies import reports
from experiments.studies.bcaps import protocol as bcaps
from experiments.studies.bcaps.report import MSE, SSIM
from experiments.studies.cvl import claims as cvl_claims
from experiments.studies.cvl import protocol as cvl
from experiments.studies.cvl.report import ROUNDED, alpha_title, printed_means
from experiments.studies.folder import RunsFolder, StudyFolder
from experiments.studies.generation import report as generation
from experiments.studies.guided import protocol as guided
from experiments.studies.photos import report as photos
from experiments.studies.plan import Run
from experiments.studies.questions.report import REPORTS

BLOCK = re.compile(r"(<!-- make report: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
FALL = 0.09  # A stuck capsule shows as a fall in accuracy of at least this much.
TITLES = {"cvl": "CVL", "bcaps": "B-Caps", "guided": "Guided clustering (ours)"}
TITLES["generation"] = "Samples from B-Caps (ours)"


def _accuracy_curve(run: Path) -> list[float]:
    return [epoch["test_accuracy_activation"] for epoch in record.read_history(run)]


class Blocks:
    """Each public method returns the Markdown of the block with its name."""

    def __init__(self, recorded: Path) -> None:
        self._recorded = recorded
        self._results = functools.cache(lambda name: Results(StudyFolder(recorded / name)))

    def _verdicts(self, study: str) -> verdicts.Groups:
        judge = reports.CONTENTS[study].claims
        assert judge
        return judge(self._results(study))

    def _mean(self, study: str, runs: list[Run], metric: str, column: Column) -> str:
        values = [run.metrics[metric] for run in self._results(study).finished(runs)]
        return column.show(spread(values) if values else None)

    def _summary(self, study: str) -> str:
        results, summary = self._results(study), reports.CONTENTS[study].summary
        assert summary
        note = f"These runs were recorded with {results.old_defaults}, which is not the default."
        return summary(results) + f"\n\n{note}" * bool(results.old_defaults)

    def cvl_summary(self) -> str:
        return self._summary("cvl")

    def bcaps_summary(self) -> str:
        return self._summary("bcaps")

    def headline(self) -> Table:
        table = Table(["MNIST test set", "Paper", "Ours"])
        for alpha in (cvl.HEADLINE, cvl.THIRDS):
            ours = self._mean("cvl", cvl.table_2_runs(alpha), "accuracy_activation", ROUNDED)
            title = f"CVL, α = {alpha_title(alpha)}: accuracy (%)"
            table.add(title, printed_means(alpha)[0], ours)
        for size in (2, 10):
            for title, model in (("B-Caps", bcaps.BCAPS), ("The plain VAE", bcaps.VAE)):
                printed = bcaps.TABLE_I[model].ssim_paper if size == 2 else None
                ours = self._mean("bcaps", model.seeds(size), "ssim_paper", SSIM)
                table.add(f"{title}, L = {size}: SSIM", SSIM.show(printed), ours)
        ours = self._mean("guided", guided.MNIST.runs, "accuracy_activation", ROUNDED)
        method = link("guided clustering", "docs/guided.md")
        table.add(Markdown(f"Ours, not CVL: {method}, accuracy (%)"), SSIM.show(None), ours)
        return table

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
                judged.verdict(f"We match Table I's {model.title}"),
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
        table = Table(["Question", "Answer", "Evidence"], labels=3)
        for name, report in REPORTS.items():
            answer = report.answer(self._results(name)) or ["Not yet run"]
            table.add(link(report.question.question, f"docs/results/{name}/report.md"), *answer)
        return table

    def photos(self) -> str:
        return photos.answer(self._results("photos"))

    def generation(self) -> Table:
        return generation.overview(self._results("generation"))

    def _against_pca(self, path: Path) -> Table:
        table = Table(["Set", "L", "Trained on", "Held out", "B-Caps", "PCA", "Ratio"])
        for run in files.read_json(path)["runs"]:
            sizes = (f"{run['provenance'][f'{split}_images']:,}" for split in ("train", "test"))
            ours, pca = run["metrics"]["mse_expected"], run["metrics"]["mse_pca"]
            name, size = Path(run["config"]["dataset"]).stem, run["config"]["latent_dim"]
            table.add(name, size, *sizes, MSE.show(ours), MSE.show(pca), f"{ours / pca:.2f}")
        return table

    def small_sets(self) -> Table:
        return self._against_pca(self._recorded / "generation" / "small_sets.json")

    def convolutional(self) -> Table:
        return self._against_pca(self._recorded / "convolutional.json")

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
        folders = results.folder, RunsFolder(self._recorded / "no_floor")
        rows = {f"α = {alpha_title(alpha)}": cvl.table_2_runs(alpha) for alpha in cvl.TABLE_2}
        rows["The ablation without boosting"] = cvl.ablation_runs("no_boosting")
        for title, runs in rows.items():
            names = results.names(runs)
            both = [
                np.array([_accuracy_curve(each.run(x).path) for x in names]) for each in folders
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

    def filled(match: re.Match) -> str:
        name, _, arguments = match[2].partition(" of ")
        content: Callable = getattr(blocks, name.replace(" ", "_"))
        return f"{match[1]}{content(*arguments.split())}\n\n{match[3]}"

    pages = [root / "README.md", *root.glob("docs/*.md"), *recorded.rglob("README.md")]
    texts = {page: page.read_text(encoding="utf-8") for page in pages}
    return {page: BLOCK.sub(filled, text) for page, text in texts.items() if BLOCK.search(text)}


def write(recorded: Path) -> None:
    for page, text in updated_pages(recorded).items():
        files.write_text(page, text)

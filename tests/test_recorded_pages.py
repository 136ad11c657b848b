"""Some pages of results are kept by hand, so their figures are held to the records."""

import functools
import importlib
import re

from common import files
from experiments import report
from experiments.benchmark import output
from experiments.report import verdicts
from experiments.report.results import Results
from experiments.report.tables import Column, spread
from experiments.studies.bcaps import protocol as bcaps_study
from experiments.studies.cvl import protocol as cvl_study
from experiments.studies.cvl.report import ROUNDED, alpha_title
from experiments.studies.folder import StudyFolder
from experiments.studies.guided import protocol as guided_study
from experiments.studies.photos import report as photos
from tests.helpers import ROOT

SSIM, MSE = Column("SSIM"), Column("MSE", 4)


@functools.cache
def recorded(study):
    return Results(StudyFolder(report.RECORDED / study))


@functools.cache
def judged(study):
    """Each claim's verdict, by its title."""
    groups = importlib.import_module(f"experiments.studies.{study}.claims").table(recorded(study))
    return {cells[0]: cells[1] for group in groups.values() for cells, _ in group.rows}


def ours(study, runs, metric, column):
    """The mean with its spread, and the number of seeds."""
    values = [run.metrics[metric] for run in recorded(study).finished(runs)]
    return [column.show(spread(values) if values else None), str(len(values))]


def table_of(page, heading):
    """The rows of the first table under a heading, without its header."""
    section = (ROOT / page).read_text(encoding="utf-8").partition(f"{heading}\n")[2]
    return re.search(r"(?:^\|.*\n)+", section, re.MULTILINE)[0].splitlines()[2:]


def line(*cells):
    return f"| {' | '.join(cells)} |".replace("|  |", "| |")


def cvl_cells(alpha, rule):
    paper = cvl_study.TABLE_2[alpha][cvl_study.RULES.index(rule)]
    found = ours("cvl", cvl_study.table_2_runs(alpha), f"accuracy_{rule}", ROUNDED)
    return [ROUNDED.show((paper.mean, paper.sd)), *found]


def cvl_match(alpha):
    return judged("cvl")[f"We match Table 2's means at α = {alpha_title(alpha)}"]


def bcaps_match(model):
    return judged("bcaps")[f"We match Table I's {model.title}"]


def test_the_readme_gives_the_records_and_their_verdicts():
    shown = [(cvl_study.HEADLINE, rule) for rule in cvl_study.RULES]
    rows = [
        line(
            f"CVL, α = {alpha_title(alpha)}, by {rule} (%)",
            *cvl_cells(alpha, rule),
            f"Match: {cvl_match(alpha)}",
        )
        for alpha, rule in [*shown, ((0.9, 0.1), "activation")]
    ]
    models = {"B-Caps": bcaps_study.BCAPS, "The VAE": bcaps_study.VAE}
    for title, model in models.items():
        paper = SSIM.show(bcaps_study.TABLE_I[model].ssim_paper)
        cells = ours("bcaps", model.seeds(), "ssim_paper", SSIM)
        rows.append(line(f"{title}, L = 2, SSIM", paper, *cells, f"Match: {bcaps_match(model)}"))
    beats = f"Beats the VAE: {judged('bcaps')['B-Caps beats the VAE at L = 10 on MNIST']}"
    for (title, model), verdict in zip(models.items(), (beats, ""), strict=True):
        cells = ours("bcaps", model.seeds(10), "ssim_paper", SSIM)
        rows.append(line(f"{title}, L = 10, SSIM", "–", *cells, verdict))
    title = "Ours, not CVL: [guided clustering](docs/guided.md), accuracy (%)"
    cells = ours("guided", guided_study.MNIST.runs, "accuracy_activation", ROUNDED)
    verdict = judged("guided")["The preset beats k-means on MNIST"]
    rows.append(line(title, "–", *cells, f"Beats k-means: {verdict}"))
    assert table_of("README.md", "## Results") == rows, "\n".join(rows)


def test_cvls_page_gives_table_2():
    rows = [
        line(
            alpha_title(alpha),
            *(cell for rule in cvl_study.RULES for cell in cvl_cells(alpha, rule)[:2]),
            cvl_match(alpha),
        )
        for alpha in cvl_study.TABLE_2
    ]
    assert table_of("docs/cvl.md", "## The result") == rows, "\n".join(rows)


def test_the_page_of_bcaps_gives_table_i():
    rows = [
        line(
            model.title,
            SSIM.show(paper.ssim_paper),
            ours("bcaps", model.seeds(), "ssim_paper", SSIM)[0],
            f"{paper.mse:.3f}",
            *ours("bcaps", model.seeds(), "mse", MSE),
            bcaps_match(model),
        )
        for model, paper in bcaps_study.TABLE_I.items()
    ]
    assert table_of("docs/bcaps.md", "## The result") == rows, "\n".join(rows)


def test_the_results_page_gives_the_reports_tallies_and_verdicts():
    page, studies = "docs/results/README.md", {"CVL": "cvl", "B-Caps": "bcaps", "Guided": "guided"}
    for study in studies.values():
        kinds = [verdict.partition(":")[0] for verdict in judged(study).values()]
        counts = [len(recorded(study).records), *map(kinds.count, verdicts.KINDS)]
        (row,) = (row for row in table_of(page, "# Results") if f"({study}/report.md)" in row)
        assert row.endswith(line(*map(str, counts)))
    rows = [row[2:].split(" | ")[:3] for row in table_of(page, "## The main claims")]
    assert rows == [[study, claim, judged(studies[study])[claim]] for study, claim, _ in rows]
    assert {study for study, _, _ in rows} == set(studies)


def test_the_pages_count_the_runs_that_the_records_lack():
    def counts(pattern, page):
        return re.findall(pattern, (ROOT / page).read_text(encoding="utf-8"))

    done, planned = recorded("cvl").progress(extra=False)
    for page in ("README.md", "docs/cvl.md", "docs/results/README.md"):
        said = counts(r"(\d+) of (?:its|the protocol's) (\d+) runs", page)
        assert said == [(str(done), str(planned))] * (done < planned), page
    added, planned = recorded("bcaps").progress(extra=True)
    lacking = counts(r"B-Caps lacks (\d+) of our added runs", "docs/results/README.md")
    assert lacking == [str(planned - added)] * (added < planned)


def test_every_run_of_the_search_has_its_row():
    def cells(path):
        metrics = files.read_json(path)["metrics"]
        scores = (
            f"{100 * metrics[f'accuracy_{rule}']:.1f}" for rule in ("activation", "reconstruction")
        )
        signs = (
            f"{metrics[name]:.2f}" for name in ("rule_agreement", "losing_activation", "silhouette")
        )
        used = sum(size >= 100 for size in metrics["cluster_sizes"])
        return " | ".join([*scores, str(used), *signs, f"{metrics['vrc']:.0f}"])

    folder = report.RECORDED / "search"
    rows = re.findall(r"\]\((runs/.*?)\) \| (.*) \|\n", (folder / "README.md").read_text("utf-8"))
    shown = {folder / path: text for path, text in rows}
    assert shown == {path: cells(path) for path in folder.glob("runs/*/result.json")}


def test_the_page_gives_the_accuracy_of_capsnets_record():
    accuracy = files.read_json(report.RECORDED / "capsnet.json")["metrics"]["test_accuracy"]
    assert f"classifies {accuracy:.2%} of" in (report.RECORDED / "README.md").read_text("utf-8")


def test_the_study_of_photographs_and_the_readme_follow_from_the_records():
    page = photos.markdown(photos.read(folder := report.RECORDED / "photos"))
    assert page == (folder / "report.md").read_text("utf-8")
    readme = (report.RECORDED.parents[1] / "README.md").read_text("utf-8")
    ours, kmeans = re.search(r"\[(\S+%)\]\(docs/results/photos.*?k-means (\S+%)", readme).groups()
    assert f"accuracy is **{ours}**" in page
    assert f"k-means {kmeans}" in page


def test_the_page_on_performance_has_every_row_of_the_benchmark():
    docs = report.RECORDED.parent
    stored = map(files.read_json, docs.glob("benchmark/*.json"))
    groups = [group for each in stored for group in each["groups"].values()]
    rows = [output.Row.from_dict(row) for group in groups for row in group["rows"]]
    page = (docs / "performance.md").read_text("utf-8").splitlines()
    assert {line for line in page if "× as " in line} == set(
        str(output.table(rows)).splitlines()[2:]
    )

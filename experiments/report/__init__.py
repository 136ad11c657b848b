"""A study's report, built from its records alone."""

from pathlib import Path

from common import files, plotting, provenance
from experiments.report import (
    bcaps_claims,
    bcaps_report,
    cvl_claims,
    cvl_report,
    guided_claims,
    guided_report,
    inventory,
    pages,
)
from experiments.report.results import Results
from experiments.studies.folder import StudyFolder

RECORDED = provenance.ROOT / "docs" / "results"
CONTENTS = {
    "cvl": (cvl_report, cvl_claims),
    "bcaps": (bcaps_report, bcaps_claims),
    "guided": (guided_report, guided_claims),
}


def _recorded(folder: StudyFolder) -> Results | None:
    """The project's own runs of this study, which a checkout holds."""
    ours = StudyFolder(RECORDED / folder.read()[0].study.name)
    if not ours.manifest.exists() or ours.path.resolve() == folder.path.resolve():
        return None
    return Results(ours)


def write(folder: StudyFolder) -> Path:
    """Writes report.md with its figures, report.html and runs.csv. Returns the HTML file."""
    results = Results(folder, _recorded(folder))
    content, claims = CONTENTS[results.plan.study.name]
    images = {
        f"figures/{name}.png": plotting.to_png(figure) for name, figure in content.figures(results)
    }
    (folder.path / "figures").mkdir(exist_ok=True)
    for name, image in images.items():
        files.write_bytes(folder.path / name, image)
    markdown = pages.render(
        f"{results.plan.study.name}.md",
        results=results,
        images=images,
        facts=inventory.facts(results),
        verdicts=claims.table(results) if results.follows_protocol else None,
        **content.tables(results),
    )
    files.write_text(folder.path / "runs.csv", inventory.runs_csv(results))
    files.write_text(folder.path / "report.md", markdown)
    files.write_text(page := folder.path / "report.html", pages.to_html(markdown, images))
    return page

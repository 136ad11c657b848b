"""A study's report, built from its records alone."""

import importlib.util
from pathlib import Path

from common import files
from common.runs import provenance
from common.views import plots
from experiments.report import contents, inventory, pages
from experiments.report.results import Results
from experiments.studies.folder import StudyFolder

RECORDED = provenance.ROOT / "docs" / "results"


def _recorded(folder: StudyFolder) -> Results | None:
    """The project's own runs of this study, which a checkout holds."""
    ours = StudyFolder(RECORDED / folder.read()[0].study.name)
    if not ours.manifest.exists() or ours.path.resolve() == folder.path.resolve():
        return None
    return Results(ours)


def write(folder: StudyFolder) -> Path:
    """Writes report.md with its figures, report.html and runs.csv. Returns the HTML file.

    A study's package has `template.md` and `report.tables`. It may have `report.figures`, and
    `claims.table`.
    """
    results = Results(folder, _recorded(folder))
    package = f"experiments.studies.{results.plan.study.name}"
    content = importlib.import_module(f"{package}.report")
    claims = importlib.util.find_spec(f"{package}.claims")
    judged = claims if results.follows_protocol else None
    figures = content.figures(results) if hasattr(content, "figures") else ()
    images = {f"figures/{name}.png": plots.to_png(figure) for name, figure in figures}
    for name, image in images.items():
        (folder.path / name).parent.mkdir(exist_ok=True)
        files.write_bytes(folder.path / name, image)
    values = {
        "results": results,
        "images": images,
        "facts": inventory.facts(results),
        "has_claims": bool(claims),
        "verdicts": judged and importlib.import_module(judged.name).table(results),
    }
    template = f"{results.plan.study.name}/template.md"
    markdown = contents.resolved(pages.render(template, **values | content.tables(results)))
    files.write_text(folder.path / "runs.csv", inventory.runs_csv(results))
    files.write_text(folder.path / "report.md", contents.inserted(markdown))
    files.write_text(page := folder.path / "report.html", pages.to_html(markdown, images))
    return page

"""A study's report, built from its records alone."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from common import files
from common.runs import provenance
from common.views import plots
from experiments.report import contents, inventory, pages, summaries, verdicts
from experiments.report.results import Results
from experiments.studies.folder import StudyFolder

RECORDED = provenance.ROOT / "docs" / "results"


class Content(NamedTuple):
    """What a study puts into its report. The text is the `template.md` in the study's package."""

    tables: Callable[[Results], dict[str, Any]]  # The values that the template shows.
    figures: Callable[[Results], Iterable[tuple[str, Figure]]] = lambda results: ()
    claims: Callable[[Results], verdicts.Groups] | None = None
    summary: Sequence[summaries.Statement] = ()  # It opens the report, and the README.
    package: str | None = None  # That package, if it is not named after the study.


def _recorded(folder: StudyFolder) -> Results | None:
    """Returns the project's own runs of this study, if this is a checkout."""
    ours = StudyFolder(RECORDED / folder.read()[0].study.name)
    if not ours.manifest.exists() or ours.path.resolve() == folder.path.resolve():
        return None
    return Results(ours)


def write(folder: StudyFolder, content: Content) -> Path:
    """Writes report.md with its figures, report.html and runs.csv. Returns the HTML file."""
    results = Results(folder, _recorded(folder))
    judged = content.claims(results) if content.claims and results.follows_protocol else None
    figures = content.figures(results)
    images = {f"figures/{name}.png": plots.to_png(figure) for name, figure in figures}
    for name, image in images.items():
        (folder.path / name).parent.mkdir(exist_ok=True)
        files.write_bytes(folder.path / name, image)
    values = {
        "results": results,
        "images": images,
        "facts": inventory.facts(results) if results.plan.study.runs else None,
        "duration": inventory.time_on_one_core(results),
        "has_claims": bool(content.claims),
        "verdicts": judged,
        "summary": judged and summaries.borne_out(content.summary, results, judged),
    }
    template = f"{content.package or results.plan.study.name}/template.md"
    markdown = contents.resolved(pages.render(template, **values | content.tables(results)))
    for section, workings in judged.workings().items() if judged else ():
        markdown = contents.with_addition(markdown, section, str(workings))
    files.write_text(folder.path / "runs.csv", inventory.runs_csv(results))
    files.write_text(folder.path / "report.md", contents.inserted(markdown))
    files.write_text(page := folder.path / "report.html", pages.to_html(markdown, images))
    return page

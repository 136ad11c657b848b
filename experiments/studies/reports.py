"""Names the report of each study."""

from pathlib import Path

from experiments import report
from experiments.report import Content
from experiments.studies.bcaps import claims as bcaps_claims
from experiments.studies.bcaps import report as bcaps
from experiments.studies.bcaps import summary as bcaps_summary
from experiments.studies.cvl import claims as cvl_claims
from experiments.studies.cvl import report as cvl
from experiments.studies.cvl import summary as cvl_summary
from experiments.studies.demo import report as demo
from experiments.studies.folder import StudyFolder
from experiments.studies.generation import claims as generation_claims
from experiments.studies.generation import report as generation
from experiments.studies.guided import claims as guided_claims
from experiments.studies.guided import report as guided
from experiments.studies.photos import report as photos
from experiments.studies.questions import report as questions
from experiments.studies.templates import report as templates

CONTENTS = {
    "cvl": Content(cvl.tables, cvl.figures, cvl_claims.table, cvl_summary.STATEMENTS),
    "bcaps": Content(bcaps.tables, bcaps.figures, bcaps_claims.table, bcaps_summary.STATEMENTS),
    "guided": Content(guided.tables, guided.figures, guided_claims.table),
    "templates": Content(templates.tables, templates.figures),
    "generation": Content(generation.tables, generation.figures, generation_claims.table),
    "photos": Content(photos.tables),
    "demo": Content(demo.tables, demo.figures),
}
for name, each in questions.REPORTS.items():
    CONTENTS[name] = Content(each.tables, each.figures, package="questions")


def write(folder: StudyFolder) -> Path:
    """Writes the report of whichever study the folder holds, and returns its HTML file."""
    return report.write(folder, CONTENTS[folder.read()[0].study.name])

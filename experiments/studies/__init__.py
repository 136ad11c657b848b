"""A folder for each study: its protocol as data, with the published numbers, and its report."""

from experiments.studies.bcaps.protocol import STUDY as BCAPS
from experiments.studies.cvl.protocol import STUDY as CVL
from experiments.studies.demo.protocol import STUDY as DEMO
from experiments.studies.generation.protocol import STUDY as GENERATION
from experiments.studies.guided.protocol import STUDY as GUIDED
from experiments.studies.photos.protocol import STUDY as PHOTOS
from experiments.studies.questions.protocol import QUESTIONS
from experiments.studies.templates.protocol import STUDY as TEMPLATES

PAPERS = {study.name: study for study in (CVL, BCAPS)}
STUDIES = PAPERS | {study.name: study for study in (GUIDED, TEMPLATES, GENERATION, PHOTOS, DEMO)}
STUDIES |= {name: question.study for name, question in QUESTIONS.items()}

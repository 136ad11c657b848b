"""Each protocol as data: its runs, and the published numbers to set beside them."""

from experiments.studies.bcaps import protocol as bcaps_study
from experiments.studies.cvl import protocol as cvl_study
from experiments.studies.guided import protocol as guided_study

PAPERS = {study.name: study for study in (cvl_study.STUDY, bcaps_study.STUDY)}
STUDIES = PAPERS | {guided_study.STUDY.name: guided_study.STUDY}

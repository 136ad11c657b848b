"""Each protocol as data: its runs, and the published numbers to set beside them."""

from experiments.studies import bcaps_study, cvl_study, guided_study

PAPERS = {study.name: study for study in (cvl_study.STUDY, bcaps_study.STUDY)}
STUDIES = PAPERS | {guided_study.STUDY.name: guided_study.STUDY}

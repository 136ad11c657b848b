"""Each paper's protocol as data: its runs, and the numbers that it printed."""

from experiments.studies import bcaps_study, cvl_study

STUDIES = {study.name: study for study in (cvl_study.STUDY, bcaps_study.STUDY)}

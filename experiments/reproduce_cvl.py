"""Runs the protocol of the CVL paper, and writes a report with each of its tables and figures.

A config flag reaches every run. The same command resumes a study that was stopped.

python -m experiments.reproduce_cvl --out=runs/mine --quick
"""

from experiments import reproduce
from experiments.studies.cvl import protocol as cvl_study


def main() -> None:
    reproduce.main(__doc__, cvl_study.STUDY)


if __name__ == "__main__":
    main()

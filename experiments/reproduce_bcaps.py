"""Runs the protocol of the B-Caps paper, and writes a report with each of its tables and figures.

A config flag reaches every run. The same command resumes a study that was stopped.

python -m experiments.reproduce_bcaps --out=runs/mine --quick
"""

from experiments import reproduce
from experiments.studies.bcaps import protocol as bcaps_study


def main() -> None:
    reproduce.main(__doc__, bcaps_study.STUDY)


if __name__ == "__main__":
    main()

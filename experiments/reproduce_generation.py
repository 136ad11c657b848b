"""Runs our study of the images that B-Caps draws, which is in neither paper, and writes its report.

A config flag reaches every run. The same command resumes a study that was stopped.

python -m experiments.reproduce_generation --out=runs/mine --quick
"""

from experiments import reproduce
from experiments.studies.generation import protocol as generation_study


def main() -> None:
    reproduce.main(__doc__, generation_study.STUDY)


if __name__ == "__main__":
    main()

"""Runs the study of our guided preset, which is in neither paper, and writes its report.

A config flag reaches every run. The same command resumes a study that was stopped.

python -m experiments.reproduce_guided --out=runs/mine --quick
"""

from experiments import reproduce
from experiments.studies.guided import protocol as guided_study


def main() -> None:
    reproduce.main(__doc__, guided_study.STUDY)


if __name__ == "__main__":
    main()

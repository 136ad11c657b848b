"""Runs the study of our templates preset, which is in neither paper, and writes its report.

A config flag reaches every run. The same command resumes a study that was stopped. --extras adds
COIL-20, and needs scikit-feature's COIL20.mat in the working folder.

python -m experiments.reproduce_templates --out=runs/mine --quick
"""

from experiments import reproduce
from experiments.studies.templates import protocol


def main() -> None:
    reproduce.main(__doc__, protocol.STUDY)


if __name__ == "__main__":
    main()

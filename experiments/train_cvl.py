"""Trains and scores one CVL model. The same command resumes a run that was stopped.

python -m experiments.train_cvl --dataset=mnist --out=runs/mine --alpha=0.7,0.3
"""

from cvl import CVLConfig
from experiments import train


def main() -> None:
    train.main(__doc__, CVLConfig)


if __name__ == "__main__":
    main()

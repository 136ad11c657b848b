"""Trains and scores one B-Caps model or VAE. The same command resumes a run that was stopped.

python -m experiments.train_bcaps --dataset=fashion_mnist --out=runs/mine --latent_dim=10
"""

from bcaps.config import BCapsConfig
from experiments import train


def main() -> None:
    train.main(__doc__, BCapsConfig)


if __name__ == "__main__":
    main()

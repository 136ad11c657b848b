"""Trains CVL and B-Caps beside their baselines on small digits, offline, and writes one page.

python -m experiments.demo
"""

from experiments import reproduce
from experiments.studies.demo import protocol

if __name__ == "__main__":
    reproduce.main(__doc__, protocol.STUDY)

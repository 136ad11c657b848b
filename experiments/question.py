"""Runs one of our studies of the questions that the papers leave open, and writes its report.

A config flag reaches every run that has that setting. The same command resumes a study.

python -m experiments.question mixers --out=runs/mine --quick
"""

import dataclasses
from typing import Any

from bcaps import BCapsConfig
from common.config import Settings, one_of, option
from common.errors import ConfigError
from cvl import CVLConfig
from experiments import console, flags, reproduce
from experiments.studies.questions.protocol import QUESTIONS

KINDS = (CVLConfig, BCapsConfig)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    question: str | None = option(None, "The study to run.", one_of(*QUESTIONS))


def _answer(values: Any) -> None:
    if not (name := flags.read(values, Options).question):
        raise ConfigError("question", f"must be one of {', '.join(QUESTIONS)}")
    study = QUESTIONS[name].study
    for field in flags.given(values, *KINDS).keys() - flags.given(values, *study.kinds).keys():
        raise ConfigError(field, f"is not a setting of the models in the study of {name}")
    reproduce.run(study, values)


def main() -> None:
    console.command(__doc__, (*KINDS, *reproduce.SETTINGS, Options), _answer, "question")


if __name__ == "__main__":
    main()

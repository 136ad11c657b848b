"""The command that trains one model."""

import dataclasses
from pathlib import Path
from typing import Any, NoReturn

from common.config import Execution, Rule, Settings, TrainingConfig, option
from experiments import console, flags


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    out: str | None = option(
        None, "The run's folder. Unset: runs/train-MODEL.", Rule(bool, "a path")
    )


def main(description: str | None, kind: type[TrainingConfig]) -> NoReturn:
    def train(values: Any) -> None:
        config, execution = flags.read(values, kind), flags.read(values, Execution)
        out = Path(flags.read(values, Options).out or f"runs/train-{kind.model}").expanduser()
        from experiments.run import run

        record = run(config, execution, out)
        if record.scored_on_training_images:
            print("There is no test split. Scores on training images:")
        for name, value in record.metrics.items():
            print(f"{name}: {value:.6g}" if isinstance(value, float) else f"{name}: {value}")
        print(out)

    console.command(description, (kind, Execution, Options), train)

"""Checks that the layers and both models compute on a GPU what they compute on the CPU.

python -m experiments.check_gpu
"""

import dataclasses
from typing import Any

from common import backend
from common.config import POSITIVE, Rule, Settings, option
from common.errors import UserError
from experiments import console, flags


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    device: str = option(
        "gpu:0", "The device to check. cpu:1 tries the check itself.", Rule(bool, "a device")
    )
    only: tuple[str, ...] | None = option(None, "The names of the cases to check. Unset: all.")
    steps: int = option(30, "The training steps of each case on each device.", POSITIVE)


def _check(values: Any) -> None:
    options = flags.read(values, Options)
    backend.current()
    from experiments.check_gpu import cases, comparison

    comparison.prepare(options.device)
    known = cases.all_cases()
    if unknown := set(options.only or ()) - known.keys():
        raise UserError(f"there is no case {min(unknown)!r}. There are: {', '.join(known)}")
    print(comparison.HEADER)
    failed = []
    for name in options.only or known:
        result = comparison.compare(known[name], options.device, options.steps)
        print(result.row(name), flush=True)
        failed += [name] * (not result.passes)
    if failed:
        raise UserError(f"{options.device} does not agree with the CPU on: {', '.join(failed)}")
    print(f"\n{options.device} agrees with the CPU, and every case trains on it.")


def main() -> None:
    console.command(__doc__, [Options], _check)

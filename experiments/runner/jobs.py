"""A job is a piece of work that runs in a process of its own. Studies declare their jobs."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from common.runs.folder import RunFolder


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    # It is given the cores that it may use, and a private folder for what XLA compiles. It must
    # pickle, and its paths must be absolute, because it may run on another machine.
    work: Callable[[int, str | None], object]
    log: Path
    cost: float  # Roughly its seconds on one core. Only the ratios between jobs matter.
    needs: tuple[str, ...] = ()  # The names of the jobs that must finish first.
    is_preparation: bool = False  # If it fails, the jobs that need it report the cause.
    trains: bool = False  # Only such a job is given a GPU.
    mirrored: bool = False  # It trains on all devices at once.
    data_bytes: int = 0
    run: RunFolder | None = None  # The history in this folder shows the job's progress.
    epochs: int = 1

    def share_done(self) -> float:
        return min(1, self.run.epochs_done() / self.epochs) if self.run else 0.0

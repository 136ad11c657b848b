"""How far a study has come, and the time left."""

import logging
import time
from collections.abc import Iterable, Sequence

from experiments.runner.jobs import Job

log = logging.getLogger(__name__)


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min" if seconds >= 90 else f"{seconds:.0f} s"


class Progress:
    """Scales the jobs' rough costs by the pace that this machine has shown so far."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._start = time.monotonic()
        self._count = len(jobs)
        self._open = {job.name: (job, job.share_done()) for job in jobs}
        self._spent = 0.0

    def _time_left(self) -> str:
        spent, left = self._spent, 0.0
        for job, at_start in self._open.values():
            share = job.share_done()
            spent += job.cost * (share - at_start)
            left += job.cost * (1 - share)
        if not spent or not self._open:
            return ""
        return f"; about {duration((time.monotonic() - self._start) * left / spent)} left"

    def _log(self, message: str) -> None:
        done = self._count - len(self._open)
        log.info("[%d/%d] %s%s", done, self._count, message, self._time_left())

    def ended(self, job: Job, error: str | None) -> None:
        _, at_start = self._open.pop(job.name)
        self._spent += job.cost * ((job.share_done() if error else 1) - at_start)
        self._log(f"{job.name} failed: {error}" if error else f"{job.name} finished")

    def heartbeat(self, running: Iterable[Job]) -> None:
        begun = (f"{job.name} at {job.share_done():.0%}" for job in running if job.log.exists())
        self._log(", ".join(begun) or "waiting for a worker")

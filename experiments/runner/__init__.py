"""Runs jobs in parallel processes, on this machine or on a cluster."""

from common.errors import UserError
from experiments.runner import cluster, local
from experiments.runner.jobs import Job
from experiments.runner.progress import Progress

__all__ = ["Job", "require_success", "run"]

HEARTBEAT_SECONDS = 60


def finish(waiting: list[Job], pool: local.Pool | cluster.Pool) -> dict[str, str]:
    """Runs the jobs in order, each after those that it needs. Returns the errors, by job."""
    progress, failures = Progress(waiting), dict[str, str]()
    waiting, running = list(waiting), dict[str, Job]()

    def ended(job: Job, error: str | None) -> None:
        if error:
            failures[job.name] = error
        progress.ended(job, error)

    while waiting or running:
        for job in list(waiting):
            unfinished = running.keys() | {other.name for other in waiting}
            if failed := next((name for name in job.needs if name in failures), None):
                waiting.remove(job)
                ended(job, f"it needs {failed}, which failed: {failures[failed]}")
            elif unfinished.isdisjoint(job.needs) and len(running) < pool.size:
                waiting.remove(job)
                running[job.name] = job
                pool.start(job)
        outcomes = pool.wait(HEARTBEAT_SECONDS) if running else {}
        for name, error in outcomes.items():
            ended(running.pop(name), error)
        if running and not outcomes:
            progress.heartbeat(running.values())
    return failures


def run(waiting: list[Job], count: int | None, scheduler: str | None) -> dict[str, str]:
    """Runs the jobs, `count` at a time, here or on a cluster. Returns each failed run's error."""
    if not waiting:
        return {}
    size, data = len(waiting), max(job.data_bytes for job in waiting)
    if any(job.mirrored for job in waiting) and not scheduler:
        count = count or 1  # Each run takes every device.
    with (
        cluster.Pool(scheduler, count, size) if scheduler else local.Pool(count, size, data) as pool
    ):
        failures = finish(waiting, pool)
    preparations = {job.name for job in waiting if job.is_preparation}
    return {name: error for name, error in failures.items() if name not in preparations}


def require_success(failures: dict[str, str], runs: int) -> None:
    for name, error in failures.items():
        raise UserError(f"{len(failures)} of {runs} runs failed. {name}: {error}")

"""Runs what a study's folder lacks."""

from experiments.runner import local
from experiments.runner.jobs import Job, missing
from experiments.runner.progress import Progress

__all__ = ["missing", "run"]

HEARTBEAT_SECONDS = 60


def finish(waiting: list[Job], pool: local.Pool) -> dict[str, str]:
    """Runs the jobs in order, each after the one it needs. Returns the errors, by job."""
    progress, failures = Progress(waiting), dict[str, str]()
    waiting, running = list(waiting), dict[str, Job]()

    def ended(job: Job, error: str | None) -> None:
        if error:
            failures[job.name] = error
        progress.ended(job, error)

    while waiting or running:
        for job in list(waiting):
            unfinished = running.keys() | {other.name for other in waiting}
            if job.needs in failures:
                waiting.remove(job)
                ended(job, f"it needs {job.needs}, which failed: {failures[job.needs]}")
            elif job.needs not in unfinished and len(running) < pool.size:
                waiting.remove(job)
                running[job.name] = job
                pool.start(job)
        outcomes = pool.wait(HEARTBEAT_SECONDS) if running else {}
        for name, error in outcomes.items():
            ended(running.pop(name), error)
        if running and not outcomes:
            progress.heartbeat(running.values())
    return failures


def run(waiting: list[Job], count: int | None = None) -> dict[str, str]:
    """Runs the jobs, `count` at a time. Returns the error of each one that failed."""
    if not waiting:
        return {}
    with local.Pool(count, len(waiting)) as pool:
        return finish(waiting, pool)

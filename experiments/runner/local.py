"""A pool of processes on this machine. Each job gets a fresh one, so none can harm another."""

import contextlib
import logging
import multiprocessing
import os
import tempfile
from multiprocessing import connection
from typing import Any, Self

import joblib

from common.backend import devices
from experiments.runner import child, memory, processes
from experiments.runner.jobs import Job

log = logging.getLogger(__name__)

JOBS_PER_GPU = 4  # These models are so small that one of them leaves most of a GPU idle.
BYTES_PER_RUN = 2 << 30  # Beside its images, of which it holds up to three copies.


def _work(job: Job, cores: int, compiled: str, gpu: str | None, outcome: Any) -> None:
    parent: Any = multiprocessing.parent_process()
    child.die_after(parent.join)
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    outcome.send(child.attempt(job, cores, compiled))


class Pool:
    """Runs `size` jobs at once: by default one for each core, as memory and any GPUs allow."""

    def __init__(self, size: int | None, jobs: int, data_bytes: int) -> None:
        self._context = processes.context()
        self._running: dict[Any, tuple[str, Any, str | None]] = {}
        self._gpus = self._find_gpus()
        self._compiled = tempfile.TemporaryDirectory(prefix="capsules-")
        cores = joblib.cpu_count()
        fitting = max(1, memory.available() // (BYTES_PER_RUN + 3 * data_bytes))
        most = JOBS_PER_GPU * len(self._gpus) or cores
        self.size = min(jobs, size or max(len(self._gpus), min(cores, fitting, most)))
        self._cores = max(1, cores // self.size)
        where = f"{len(self._gpus)} GPUs" if self._gpus else "the CPU"
        log.info("Running %d jobs, %d at a time, on %s", jobs, self.size, where)

    def _find_gpus(self) -> list[str]:
        count = processes.call(devices.gpu_count)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        return visible.split(",")[:count] if visible else [str(index) for index in range(count)]

    def start(self, job: Job) -> None:
        busy = [gpu for _, _, gpu in self._running.values()]
        gpu = min(self._gpus, key=busy.count, default=None)
        if job.mirrored:
            gpu = None  # It sees them all.
        elif not job.trains:
            gpu = ""  # It sees none.
        outcome, sender = self._context.Pipe(duplex=False)
        arguments = job, self._cores, self._compiled.name, gpu, sender
        process = self._context.Process(target=_work, args=arguments)
        with sender:
            process.start()
        self._running[outcome] = job.name, process, gpu

    def wait(self, seconds: float) -> dict[str, str | None]:
        """Returns the jobs that end within `seconds`, each with its error if it had one."""
        ended = {}
        ready: list[Any] = connection.wait(list(self._running), seconds)
        for outcome in ready:
            name, process, _ = self._running.pop(outcome)
            with outcome, contextlib.suppress(EOFError):
                ended[name] = outcome.recv()
            process.join()
            ended.setdefault(name, f"its process died with exit code {process.exitcode}")
        return ended

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for _name, process, _gpu in self._running.values():
            process.kill()
            process.join()
        self._compiled.cleanup()

"""A pool on a Dask cluster whose workers share the output folder.

A task only starts a process and waits for it. TensorFlow's threads can be set once in a process,
and its memory would count against the worker's limit.
"""

import collections
import concurrent.futures
import contextlib
import importlib
import itertools
import logging
import os
import pickle
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from common.errors import ConfigError
from common.runs import provenance
from experiments.runner.jobs import Job

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10


class Died(Exception):
    """A job's process ended without an outcome. Dask then tries the job once more."""


def work(job: Job, directory: str) -> str | None:
    """Runs on a worker. The process exits when its stdin closes, so it dies with the worker."""
    if not job.log.parents[1].is_dir():
        return f"a worker cannot see {job.log.parents[1]}: all must share that folder"
    from distributed import get_worker

    paths = [str(provenance.ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    with subprocess.Popen(
        [sys.executable, "-P", "-c", "from experiments.runner import child; child.serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=directory if Path(directory).is_dir() else None,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
    ) as process:
        assert process.stdin and process.stdout
        pickle.dump((job, get_worker().local_directory), process.stdin)
        process.stdin.flush()
        outcome = process.stdout.read()
        code = process.wait()
    if code:
        raise Died(f"its process died with exit code {code}")
    return outcome.decode() or None


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError as error:
        problem = 'needs Dask: pip install "variational-capsules[cluster]"'
        raise ConfigError("scheduler", problem) from error
    try:
        resolved = distributed.comm.resolve_address(address)
        return distributed.Client(resolved, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ConfigError("scheduler", f"cannot be reached at {address}: {error}") from error


@contextlib.contextmanager
def mapper(address: str | None) -> Iterator[Callable]:
    """Returns a `map` that runs in the scheduler's workers, or without an address the plain one."""
    if not address:
        yield map
        return

    def shared(function: Callable, items: Sequence) -> Iterator:
        log.info("Sending %d tasks to %d workers", len(items), len(client.nthreads()))
        futures = collections.deque(client.map(function, items, pure=False, retries=1))
        while futures:  # A result leaves its worker's memory once it is read.
            try:
                yield futures.popleft().result()
            except concurrent.futures.CancelledError as error:
                raise ConfigError("scheduler", "was lost. The same command goes on") from error

    with _connect(address) as client:
        yield shared


class Pool:
    """Hands `size` jobs at a time to the scheduler, or else all, and each gets one thread."""

    def __init__(self, address: str, size: int | None, jobs: int) -> None:
        self._client = _connect(address)
        self._distributed = importlib.import_module("distributed")
        self._running: dict[Any, str] = {}
        self._order = itertools.count()
        self.size = size or jobs
        workers = len(self._client.nthreads())
        log.info("Sending %d jobs to %s, which has %d workers now", jobs, address, workers)

    def start(self, job: Job) -> None:
        future = self._client.submit(
            work,
            job,
            str(Path.cwd()),
            key=(job.name, uuid.uuid4().hex),
            retries=1,
            priority=-next(self._order),
        )
        self._running[future] = job.name

    def wait(self, seconds: float) -> dict[str, str | None]:
        """Returns the jobs that end within `seconds`, each with its error if it had one."""
        try:
            self._distributed.wait(list(self._running), seconds, "FIRST_COMPLETED")
        except TimeoutError:
            return {}
        except self._distributed.CancelledError as error:
            raise ConfigError("scheduler", "was lost. The same command resumes the runs") from error
        ended = {}
        for future in [future for future in self._running if future.done()]:
            failure = future.exception()
            ended[self._running.pop(future)] = str(failure) if failure else future.result()
        return ended

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

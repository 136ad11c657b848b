"""Does one job in a child process, which never outlives its parent."""

import logging
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable

import filelock

from common.backend import devices
from common.errors import UserError
from experiments import console
from experiments.runner.jobs import Job

log = logging.getLogger(__name__)


def die_after(parent_ends: Callable[[], object]) -> None:
    """Exits once the blocking call returns, so that no orphan keeps a folder locked."""

    def watch() -> None:
        parent_ends()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.


def attempt(job: Job, cores: int, compiled: str | None) -> str | None:
    """Does the job, with all its output in its log. Returns what went wrong, if anything."""
    job.log.parent.mkdir(exist_ok=True)
    with open(job.log, "ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    console.log_to_stderr()
    try:
        job.work(cores, compiled)
    except (UserError, OSError) as error:
        log.error("error: %s", console.describe(error))
        return console.describe(error)
    except Exception as error:
        log.exception("Failed")
        return f"{type(error).__name__}; see logs/{job.log.name}"
    return None


def serve() -> None:
    """Does the job that a cluster's worker sends on stdin, and writes any error to stdout."""
    job, compiled = pickle.load(sys.stdin.buffer)
    die_after(lambda: os.read(0, 1))
    devices.quiet()
    job.log.parent.mkdir(exist_ok=True)
    # A worker may still be at this job for a client that was killed. Then there is less to do.
    with open(os.dup(1), "wb") as outcome, filelock.FileLock(job.log.with_suffix(".lock")):
        outcome.write((attempt(job, 1, compiled) or "").encode(errors="backslashreplace"))

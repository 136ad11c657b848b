"""The life of a process that does one job."""

import logging
import os
import signal
import threading
from collections.abc import Callable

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


def attempt(job: Job, cores: int) -> str | None:
    """Does the job, with all its output in its log. Returns what went wrong, if anything."""
    job.log.parent.mkdir(exist_ok=True)
    with open(job.log, "ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    console.log_to_stderr()
    try:
        job.execute(cores)
    except (UserError, OSError) as error:
        log.error("error: %s", console.describe(error))
        return console.describe(error)
    except Exception as error:
        log.exception("Failed")
        return f"{type(error).__name__}; see logs/{job.log.name}"
    return None

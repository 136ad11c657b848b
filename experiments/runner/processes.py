"""How this machine starts a fresh process."""

import concurrent.futures
import multiprocessing
import sys
from collections.abc import Callable
from typing import Any


def context() -> Any:
    """Forks from a server that has imported TensorFlow, on Linux alone.

    Windows cannot fork, and on macOS a fork can crash in the system's libraries.
    """
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload(["experiments.runner.preload"])
    return multiprocessing.get_context("forkserver")


def call(function: Callable, *arguments: Any) -> Any:
    """Returns or raises what the function does there."""
    with concurrent.futures.ProcessPoolExecutor(1, context()) as pool:
        return pool.submit(function, *arguments).result()

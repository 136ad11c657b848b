"""Interleaved timings, and peak memory in a process of its own."""

import concurrent.futures
import ctypes
import functools
import gc
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import psutil

from experiments.runner import processes

POLL_SECONDS = 0.002
WATCHED_SECONDS = 0.5


class Measure(NamedTuple):
    """A median with its quartiles."""

    median: float
    low: float
    high: float
    unit: str = "ms"
    how: str = ""
    peak_mb: float | None = None
    total_mb: float | None = None  # The peak, if building and compiling count too.

    @classmethod
    def of(cls, values: Sequence[float] | np.ndarray, *rest: Any) -> "Measure":
        median, low, high = map(float, np.percentile(values, (50, 25, 75)))
        return cls(median, low, high, *rest)


def interleaved(calls: Mapping[Any, Callable], rounds: int, warm_up: int = 2) -> dict[Any, list]:
    """Returns each call's milliseconds. The calls take turns, so a slow spell hits them all."""
    times: dict[Any, list] = {name: [] for name in calls}
    for _ in range(warm_up + rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: each[warm_up:] for name, each in times.items()}


def peak_mb(pid: int, running: Callable[[], bool]) -> float:
    """Returns the most resident memory that a process shows while it is polled."""
    process, peak = psutil.Process(pid), 0
    while running():
        try:
            peak = max(peak, process.memory_info().rss)
        except psutil.NoSuchProcess:
            break
        time.sleep(POLL_SECONDS)
    return peak / 1e6


_built: list[Callable] = []  # In the process whose memory is watched, it holds the side's call.


def _at_rest() -> tuple[int, float]:
    """Returns this process's id, and its megabytes once it has handed back what it has freed."""
    import keras

    keras.ops.zeros(1)  # This starts the back end.
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    return psutil.Process().pid, psutil.Process().memory_info().rss / 1e6


def _build(build: Callable) -> None:
    _built.append(build())
    _built[0]()


def _repeat() -> None:
    end = time.perf_counter() + WATCHED_SECONDS
    while time.perf_counter() < end:
        _built[0]()


def _memory(build: Callable) -> tuple[float, float]:
    """Returns the megabytes that a compiled call needs, and those with building and compiling."""
    with concurrent.futures.ProcessPoolExecutor(1, processes.context()) as pool:

        def levels(*work: Any) -> tuple[float, float]:
            pid, before = pool.submit(_at_rest).result()
            job = pool.submit(*work)
            peak = peak_mb(pid, lambda: not job.done())
            job.result()
            return before, peak

        (fresh, compiling), (built, running) = levels(_build, build), levels(_repeat)
    return running - built, max(compiling, running) - fresh


Builders = Mapping[str, Callable[[], Callable]]  # Each can be pickled, and returns a call to time.


def keras_ways(build: Callable[[bool], Callable]) -> Builders:
    """Returns the builders of a Keras side as a plain graph and under XLA."""
    return {how: functools.partial(build, how == "XLA") for how in ("graph", "XLA")}


def fastest(
    sides: Mapping[str, Builders],
    rounds: int,
    per: int = 1,
    beside: Mapping[str, Callable] | None = None,
) -> dict[str, Measure]:
    """Times each side in each of its ways, all in turn, and keeps each side's fastest way.

    A side's call does its work `per` times. The calls `beside` take their turns as they are.
    """
    calls = {(name, how): build() for name, ways in sides.items() for how, build in ways.items()}
    times, measures = interleaved({**calls, **(beside or {})}, rounds), {}
    for name, ways in sides.items():
        _, how = min((np.median(times[name, how]), how) for how in ways)
        measures[name] = Measure.of(
            np.divide(times[name, how], per), "ms", how, *_memory(ways[how])
        )
    return measures | {name: Measure.of(times[name]) for name in beside or ()}

"""Interleaved timings, and peak memory in a process of its own."""

import concurrent.futures
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import psutil

from common.backend import devices
from experiments.runner import processes

POLL_SECONDS = 0.01


class Measure(NamedTuple):
    """A median with its quartiles."""

    median: float
    low: float
    high: float
    unit: str = "ms"
    how: str = ""
    peak_mb: float | None = None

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


def _ready() -> tuple[int, int]:
    devices.tensorflow().zeros(1)
    return psutil.Process().pid, psutil.Process().memory_info().rss


def _exercise(build: Callable, xla: bool) -> None:
    call = build(xla)
    for _ in range(3):
        call()


def _added_mb(build: Callable, xla: bool) -> float:
    """Returns the memory that building, compiling and running a side adds to a fresh process."""
    with concurrent.futures.ProcessPoolExecutor(1, processes.context()) as pool:
        pid, before = pool.submit(_ready).result()
        job = pool.submit(_exercise, build, xla)
        peak = peak_mb(pid, lambda: not job.done())
        job.result()
    return peak - before / 1e6


def fastest(
    sides: Mapping[str, Callable],
    rounds: int,
    per: int = 1,
    beside: Mapping[str, Callable] | None = None,
) -> dict[str, Measure]:
    """Times each side as a graph and under XLA, all in turn, and keeps its faster compilation.

    A side's call does its work `per` times. The calls `beside` take their turns as they are.
    """
    calls = {(name, xla): build(xla) for name, build in sides.items() for xla in (False, True)}
    times, measures = interleaved({**calls, **(beside or {})}, rounds), {}
    for name, build in sides.items():
        xla = bool(np.median(times[name, True]) < np.median(times[name, False]))
        how, memory = "XLA" if xla else "graph", _added_mb(build, xla)
        measures[name] = Measure.of(np.divide(times[name, xla], per), "ms", how, memory)
    return measures | {name: Measure.of(times[name]) for name in beside or ()}

"""Runs each measurement in a process of its own, so that peak memory is its own too."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from tools.benchmarks.cases import Row

# A generator that compiles, yields once, and then times and yields its row.
Measurement = Callable[[], Generator[Row | None, None, None]]

TIMING_SECONDS, GPU_TIMING_SECONDS = 3, 1


def median_seconds(work: Callable[[], Any], *, gpu: bool = False) -> float:
    """Of at least three runs that each wait for their result."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < (GPU_TIMING_SECONDS if gpu else TIMING_SECONDS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def peak_host_bytes(who: int = resource.RUSAGE_SELF) -> int:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _serve(measurement: Measurement, parent: Connection) -> None:
    for result in measurement():
        parent.send(result)
        parent.recv()


class _Worker:
    def __init__(self, measurement: Measurement) -> None:
        context = multiprocessing.get_context("spawn")
        self._child, end = context.Pipe()
        self.process = context.Process(target=_serve, args=(measurement, end))
        self.process.start()
        end.close()
        self._receive()

    def _receive(self) -> Any:
        try:
            return self._child.recv()
        except (EOFError, ConnectionError):  # Its traceback is on standard error.
            return None

    def finish(self) -> Row | None:
        try:
            self._child.send(None)
            row = self._receive()
            self._child.send(None)
        except ConnectionError:
            row = None
        self.process.join()
        return row


def measure(measurements: Sequence[Measurement], *, side_by_side: int = 0) -> Iterator[Row | None]:
    """None stands for one that failed. They may compile side by side, and are timed alone."""
    if not side_by_side:
        yield from (_Worker(measurement).finish() for measurement in measurements)
        return
    with ThreadPoolExecutor(side_by_side) as pool:
        workers = list(pool.map(_Worker, measurements))
    try:
        yield from (worker.finish() for worker in workers)
    finally:
        for worker in workers:
            worker.process.kill()

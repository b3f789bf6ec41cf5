"""Running a program on a GPU: from several threads, and in batches for a stream of inputs."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyopencl as cl

from armnn_cli.backends.opencl.driver import as_device_error, device_errors
from armnn_cli.backends.opencl.execution.pool import Pool
from armnn_cli.backends.opencl.targets.gpu.common.executable import Executable, Run
from armnn_cli.backends.protocol import Arrays, Event, Workload
from armnn_cli.errors import DeviceError

_LARGEST_BATCH = 64
_BATCH_BYTES = 1 << 29
_TRIAL_ITEMS = 32
_SLOWER_THAN_STREAM = 2
"""A batch needs a compile of its own, which pays only if runs take this much longer than their inputs."""


@contextmanager
def _leased(pool: Pool[Run]) -> Iterator[Run]:
    with device_errors("running a kernel"):
        run = pool.take()
        try:
            yield run
        finally:
            run.settle()
            pool.give_back(run)


class GpuWorkload(Workload):
    def __init__(self, single: Executable, compile_batch: Callable[[int], Executable]) -> None:
        self.footprint, self.state = single.footprint, single.state
        self._singles, self._compile_batch = Pool(single.new_run), compile_batch
        self._batches: Pool[Run] | None = None
        self._lock = threading.Lock()
        bytes_each = sum(single.image.sizes.values())
        # The items of a batch would share the state, and could not each take their own way through a loop.
        can_batch = not (single.state or single.image.has_jumps)
        self._batch_size = min(_LARGEST_BATCH, _BATCH_BYTES // bytes_each) if can_batch else 1

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        # `_leased` spelled out: a context manager would cost a tenth of a small model's time.
        try:
            run = self._singles.take()
            try:
                return run.run(inputs)
            except BaseException:
                run.settle()
                raise
            finally:
                self._singles.give_back(run)
        except cl.Error as error:
            raise as_device_error(error) from error

    def profile(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Event]]:
        with _leased(self._singles) as run:
            return run.profile(inputs)

    def run_many(self, stream: Iterable[Arrays]) -> Iterator[list[np.ndarray]]:
        """One by one at first, and in batches once the device, not the stream, proves to be the slower."""
        items = iter(stream)
        while True:
            waiting, running, count = 0.0, 0.0, 0
            ready = time.perf_counter()
            for count, inputs in enumerate(itertools.islice(items, _TRIAL_ITEMS), 1):  # noqa: B007
                arrived = time.perf_counter()
                outputs = self.run(inputs)
                waiting, running = waiting + arrived - ready, running + time.perf_counter() - arrived
                yield outputs
                ready = time.perf_counter()
            if count < _TRIAL_ITEMS:
                return
            if running > _SLOWER_THAN_STREAM * waiting and (pool := self._batch_pool()):
                yield from self._run_batches(pool, items)
                return

    def _batch_pool(self) -> Pool[Run] | None:
        with self._lock:
            if self._batches is None and self._batch_size > 1:
                try:
                    with device_errors("preparing a batch"):
                        self._batches = Pool(self._compile_batch(self._batch_size).new_run)
                except DeviceError:
                    self._batch_size = 1  # Too big for the device: single runs give the same answers.
            return self._batches

    def _run_batches(self, pool: Pool[Run], items: Iterator[Arrays]) -> Iterator[list[np.ndarray]]:
        """While the device runs one batch, the next is uploaded into a second working memory."""
        with _leased(pool) as filling, _leased(pool) as running:
            in_flight, count, failure = 0, self._batch_size, None
            while count == self._batch_size:
                count = 0
                try:
                    for inputs in itertools.islice(items, self._batch_size):
                        filling.upload(inputs, count)
                        count += 1
                except Exception as error:  # The items before a bad one still get their results.
                    failure = error
                if count:
                    filling.start()
                yield from _results(running, in_flight)
                filling, running, in_flight = running, filling, count
            yield from _results(running, in_flight)
        if failure:
            raise failure


def _results(run: Run, count: int) -> Iterator[list[np.ndarray]]:
    if count:
        run.finish()
    for item in range(count):
        yield [result[item, ...].copy() for result in run.results]

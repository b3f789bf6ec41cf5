"""Running samples through the session: as a stream, or timed one by one as ExecuteNetwork does."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from armnn_cli.cli.read_ahead import ReadAhead
from armnn_cli.cli.samples import Item, Sample, SampleReader, settled
from armnn_cli.cli.sources import Sources
from armnn_cli.errors import InputError
from armnn_cli.runtime import Session
from armnn_cli.runtime.streaming import run_in_threads
from armnn_cli.tensor_io.spec import Arrays

_READ_AHEAD_BYTES = 1 << 23
_MOST_READ_AHEAD = 256
_MOST_DECODERS = 16
_SMALL_SAMPLE_BYTES = 1 << 14
"""Below this, a thread that reads ahead loses more in contending for the GIL than it overlaps."""
_PAUSE_S = 0.002
"""After this long without a sample, a backend that is gathering a batch runs what it has."""


@dataclass(frozen=True, slots=True)
class Inference:
    sample: Sample
    outputs: Arrays
    milliseconds: float | None = None


Outcome = Inference | InputError
Burst = Iterator[Sample] | InputError


def read_bursts(
    reader: SampleReader, sources: Sources, session: Session, workers: int, resources: ExitStack
) -> Iterator[Burst]:
    """Runs of samples that arrive without a pause, and the faults between them.

    A backend may hold results back until it has read further. Ending the run is what lets a pipe that
    sends one sample, and then waits, get its answer.
    """
    sample_bytes = sum(tensor.nbytes for tensor in session.inputs)
    holds_back = workers > 1 or any(backend.id not in ("CpuAcc", "CpuRef") for backend in session.backends)
    if sources.is_one_stream and sample_bytes < _SMALL_SAMPLE_BYTES and not holds_back:
        return _read_in_turn(reader.stream(sources))

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    decoders = ThreadPoolExecutor(min(cores, _MOST_DECODERS))
    resources.callback(decoders.shutdown, cancel_futures=True)
    limit = min(_READ_AHEAD_BYTES // max(sample_bytes, 1) + 1, _MOST_READ_AHEAD)
    if reader.keeps_pictures:
        limit = min(limit, cores, _MOST_DECODERS)  # Each holds a whole photo.
    items = ReadAhead(reader.stream(sources, decoders), limit)
    resources.callback(items.close)
    return _read_ahead(items)


def _read_in_turn(items: Iterator[Item]) -> Iterator[Burst]:
    faults = []

    def samples() -> Iterator[Sample]:
        for item in map(settled, items):
            if isinstance(item, Sample):
                yield item
            else:
                faults.append(item)

    yield samples()
    yield from faults


def _read_ahead(items: ReadAhead[Item]) -> Iterator[Burst]:
    def burst() -> Iterator[Sample]:
        while items.wait(_PAUSE_S) and isinstance(sample := settled(items.peek()), Sample):
            items.take()
            yield sample

    while items.wait():
        first = settled(items.peek())
        if isinstance(first, InputError):
            items.take()
            yield first
        else:
            yield burst()
    items.raise_failure()


def run_together(session: Session, samples: Iterator[Sample], workers: int) -> Iterator[Outcome]:
    """Batched and overlapped, for a model without state."""
    waiting: deque[Sample] = deque()

    def inputs() -> Iterator[Arrays]:
        for sample in samples:
            waiting.append(sample)
            yield sample.arrays

    while True:
        try:
            for outputs in session.run_many(inputs(), workers):
                yield Inference(waiting.popleft(), outputs)
            return
        except InputError:
            if not waiting:
                raise
        # Any of those that were read ahead may be the one at fault.
        while waiting:
            yield run_one(session, waiting.popleft(), is_timed=False)


def run_timed(session: Session, samples: Iterable[Sample], workers: int) -> Iterator[Outcome]:
    run = partial(run_one, session, is_timed=True)
    return run_in_threads(run, samples, workers) if workers > 1 else map(run, samples)


def run_one(session: Session, sample: Sample, is_timed: bool) -> Outcome:
    try:
        if not is_timed:
            return Inference(sample, session.run(*sample.arrays))
        session.prepare(*sample.arrays)  # Compiling for a new shape is no part of the inference.
        started = time.perf_counter()
        outputs = session.run(*sample.arrays)
        return Inference(sample, outputs, (time.perf_counter() - started) * 1e3)
    except InputError as error:
        place = f", sample {sample.index}" if sample.index else ""
        return InputError(f"{sample.source}{place}: {error}")

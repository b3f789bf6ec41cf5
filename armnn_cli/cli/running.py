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
_PAUSE_S = 0.002
"""After this long without a sample, a backend that is gathering a batch runs what it has."""


@dataclass(frozen=True, slots=True)
class Inference:
    sample: Sample
    outputs: Arrays
    milliseconds: float | None = None


Outcome = Inference | InputError


def start_reading(
    reader: SampleReader, sources: Sources, session: Session, resources: ExitStack
) -> ReadAhead[Item]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    decoders = ThreadPoolExecutor(min(cores, _MOST_DECODERS))
    resources.callback(decoders.shutdown, cancel_futures=True)
    sample_bytes = sum(tensor.nbytes for tensor in session.inputs)
    limit = min(_READ_AHEAD_BYTES // max(sample_bytes, 1) + 1, _MOST_READ_AHEAD)
    items = ReadAhead(reader.stream(sources, decoders), limit)
    resources.callback(items.close)
    return items


def bursts(items: ReadAhead[Item]) -> Iterator[Iterator[Sample] | InputError]:
    """Runs of samples that arrive without a pause, and the faults between them.

    A backend may hold results back until it has read further. Ending the run is what lets a pipe that
    sends one sample, and then waits, get its answer.
    """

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


def run_together(session: Session, samples: Iterable[Sample], workers: int) -> Iterator[Outcome]:
    """Batched and overlapped, for a model without state."""
    waiting: deque[Sample] = deque()

    def inputs() -> Iterator[Arrays]:
        for sample in samples:
            waiting.append(sample)
            yield sample.arrays

    try:
        for outputs in session.run_many(inputs(), workers):
            yield Inference(waiting.popleft(), outputs)
    except InputError:
        # Any of those that were read ahead may be the one at fault.
        yield from (run_one(session, sample, is_timed=False) for sample in waiting)


def run_timed(session: Session, samples: Iterable[Sample], workers: int) -> Iterator[Outcome]:
    run = partial(run_one, session, is_timed=True)
    return run_in_threads(run, samples, workers) if workers > 1 else map(run, samples)


def run_one(session: Session, sample: Sample, is_timed: bool) -> Outcome:
    try:
        if not is_timed:
            return Inference(sample, session.run(*sample.arrays))
        session.plan_for(*sample.arrays)  # Compiling for a new shape is no part of the inference.
        started = time.perf_counter()
        outputs = session.run(*sample.arrays)
        return Inference(sample, outputs, (time.perf_counter() - started) * 1e3)
    except InputError as error:
        place = f", sample {sample.index}" if sample.index else ""
        return InputError(f"{sample.source}{place}: {error}")

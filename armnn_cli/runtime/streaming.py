"""Runs a stream of inputs, keeping the results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
ITEMS_AHEAD_PER_WORKER = 2


def with_late_errors(
    process: Callable[[Iterator[Item]], Iterable[Result]], stream: Iterable[Item]
) -> Iterator[Result]:
    """`process(stream)`, with an error in the stream raised only after the results of the items before it."""
    errors: list[Exception] = []

    def good_items() -> Iterator[Item]:
        try:
            yield from stream
        except Exception as error:
            errors.append(error)

    yield from process(good_items())
    if errors:
        raise errors.pop()


def run_in_threads(run: Callable[[Item], Result], stream: Iterable[Item], workers: int) -> Iterator[Result]:
    """The stream itself is read on the calling thread."""
    from concurrent.futures import Future, ThreadPoolExecutor  # Slow to import, and rarely needed.

    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in stream:
            pending.append(pool.submit(run, item))
            while pending and (pending[0].done() or len(pending) >= ITEMS_AHEAD_PER_WORKER * workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

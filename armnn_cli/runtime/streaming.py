"""Runs a stream of inputs, keeping the results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

Outputs = list[np.ndarray]


def run_in_threads(run: Callable[[Any], Outputs], stream: Iterable[Any], workers: int) -> Iterator[Outputs]:
    from concurrent.futures import Future, ThreadPoolExecutor

    pending: deque[Future[Outputs]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in stream:
            pending.append(pool.submit(run, item))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

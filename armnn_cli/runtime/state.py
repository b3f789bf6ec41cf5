"""What lasts from one run to the next."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

Values = dict[Any, Any]
"""Variables and tables by number, and a mark for each CALL_ONCE done. No value is changed in place."""


class State:
    """A model's variables, shared by the sessions of all its signatures."""

    def __init__(self, initial: Mapping[int, np.ndarray]) -> None:
        self._initial = initial
        self.values: Values = dict(initial)
        self.lock = threading.RLock()

    def reset(self) -> None:
        with self.lock:
            self.values = dict(self._initial)

    @contextmanager
    def preserved(self) -> Iterator[None]:
        with self.lock:
            before = self.values
            try:
                yield
            finally:
                self.values = before
